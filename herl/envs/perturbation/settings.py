"""Old import paths."""  # until merged

from herl.envs.perturbations import Perturbations  # noqa: F401  # until merged
