"""The `herl` command."""
