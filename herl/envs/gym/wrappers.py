"""Old import paths."""  # until merged

from herl.envs.wrappers import Borrowed, layers, time_limits  # noqa: F401  # until merged
