"""Environments: `describe` finds out what one is like, and `make_vector_env` steps many copies of it."""

from herl.core.types import VectorEnv
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.inspection.checking import check
from herl.envs.inspection.describing import describe
from herl.envs.vector import VectorEnvWrapper, make_vector_env

__all__ = [
    "Description",
    "TaskOverrides",
    "VectorEnv",
    "VectorEnvWrapper",
    "Verdict",
    "check",
    "describe",
    "make_vector_env",
]
