"""From the command line's overrides to a complete, checked config of plain values."""
