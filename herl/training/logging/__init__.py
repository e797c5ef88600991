"""Showing a run: in the terminal, in `progress.csv` and in TensorBoard."""

from herl.training.logging.reporter import Reporter

__all__ = ["Reporter"]
