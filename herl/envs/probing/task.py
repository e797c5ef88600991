# ruff: noqa: F401  # until merged
from herl.envs.inspection.task import ProbedTask  # until merged
