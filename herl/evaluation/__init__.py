"""Playing a policy's episodes, to score, record or film them."""
