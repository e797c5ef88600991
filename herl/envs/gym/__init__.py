"""Old import paths."""  # until merged

from herl.envs import worker  # noqa: F401  # until merged
