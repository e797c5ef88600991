# ruff: noqa: F401  # until merged
from herl.envs.inspection.playing import resting_actions  # until merged
