"""Old import paths."""  # until merged

from herl.envs.perturbations import make_perturbed_env  # noqa: F401  # until merged
