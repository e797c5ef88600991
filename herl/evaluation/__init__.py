"""Playing a policy's episodes, to score them, record them or make a video."""
