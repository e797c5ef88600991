"""The values, interfaces and file format that all layers share. It needs only NumPy."""
