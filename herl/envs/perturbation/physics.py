"""Old import paths."""  # until merged

from herl.envs.perturbations import NothingToPerturbError, with_random_physics  # noqa: F401  # until merged
