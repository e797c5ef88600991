"""A run's folder, the migrations of older ones, and comparisons between runs."""
