"""Environments: `describe` finds out what one is like, and `make_vector_env` steps many copies of it."""

from herl.core import VectorEnv
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.inspection.checking import check
from herl.envs.inspection.describing import describe
from herl.envs.perturbations import Perturbations, make_perturbed_env
from herl.envs.registry import NO_ENV
from herl.envs.vector import VectorEnvWrapper, make_vector_env

__all__ = [
    "NO_ENV", "Description", "Perturbations", "TaskOverrides", "VectorEnv", "VectorEnvWrapper", "Verdict",
    "check", "describe", "make_perturbed_env", "make_vector_env",
]  # fmt: skip
