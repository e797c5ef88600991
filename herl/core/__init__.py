"""What all layers share: types, random streams, threads, stop signals and the file format."""
