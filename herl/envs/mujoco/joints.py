"""A repair that lets gymnasium-robotics 1.4.2 run on MuJoCo 3.12 and later.

Its four accessors of a joint assert `joint_type in (HINGE, SLIDE)`, and MuJoCo's enums no longer equal
NumPy's integers. MuJoCo's access by name reads and writes the same numbers on every version.
"""

import sys
from functools import partial
from typing import Any

from herl.core.types import Array


def repair_joint_accessors() -> None:
    """Call it before building an environment. It does nothing unless gymnasium-robotics has been imported."""
    if "gymnasium_robotics" not in sys.modules:
        return
    from gymnasium_robotics.utils import mujoco_utils

    for field in ("qpos", "qvel"):
        setattr(mujoco_utils, f"get_joint_{field}", partial(_get, field))
        setattr(mujoco_utils, f"set_joint_{field}", partial(_set, field))


def _get(field: str, model: Any, data: Any, name: str) -> Array:
    return getattr(data.joint(name), field).copy()


def _set(field: str, model: Any, data: Any, name: str, value: Any) -> None:
    getattr(data.joint(name), field)[:] = value
