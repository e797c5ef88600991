"""Tasks that are seen through a camera."""
