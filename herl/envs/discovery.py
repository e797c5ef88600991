# ruff: noqa: F401  # until merged
from herl.envs.inspection.describing import TaskOverrides, has_display, with_structure  # until merged
