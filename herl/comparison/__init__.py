"""Comparing runs: grouping their seeds, and showing the groups as curves and as a table."""
