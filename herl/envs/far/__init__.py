"""Tasks whose goals lie far beyond what random exploration reaches."""
