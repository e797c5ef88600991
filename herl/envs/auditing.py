# ruff: noqa: F401  # until merged
from herl.envs.inspection.auditing import Audited  # until merged
