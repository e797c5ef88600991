"""Environments: `describe` finds out what one is like, and `make_vector_env` steps many copies of it."""

from herl.envs.backends import make_vector_env
from herl.envs.checking import Verdict, check
from herl.envs.describing import describe
from herl.envs.description import Description, TaskOverrides
from herl.types import VectorEnv

__all__ = ["Description", "TaskOverrides", "VectorEnv", "Verdict", "check", "describe", "make_vector_env"]
