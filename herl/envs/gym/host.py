"""Old import paths."""  # until merged

from herl.envs.gym_backend import begin_episode, read_state, reset, stack, take_step  # noqa: F401  # until merged
