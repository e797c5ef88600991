# ruff: noqa: F401  # until merged
from herl.envs.inspection.recalling import recall, remember  # until merged
