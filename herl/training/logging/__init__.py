"""Callbacks that show a run: in the terminal, in `progress.csv`, in TensorBoard and in trackers."""
