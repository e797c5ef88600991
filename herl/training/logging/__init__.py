"""Callbacks that show a run: in the terminal, in `progress.csv` and in TensorBoard."""
