"""Old import paths."""  # until merged
