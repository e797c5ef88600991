# ruff: noqa: F401  # until merged
from herl.envs.inspection.playing import GENTLE, gently  # until merged
