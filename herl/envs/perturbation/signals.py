"""Old import paths."""  # until merged

from herl.envs.perturbations import Link, ObservationNoise  # noqa: F401  # until merged
