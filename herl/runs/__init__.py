"""A run's folder, the upgrades of older ones, and comparisons between runs."""
