"""What decides a learning target: rewards, terminations and distances between goals."""
