"""Finding a kind of OpenGL with which MuJoCo can draw on this machine."""

import importlib
import os
import subprocess
import sys

from herl.core.machine import has_display
from herl.errors import InputError

PROBE = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
"""


def use_opengl(window: bool) -> None:
    """Make MuJoCo draw with the first kind that works. Each is tried in a process, as a failure may abort."""
    chosen = os.environ.get("MUJOCO_GL")
    usual = ["glfw", "egl", "osmesa"] if has_display() else ["egl", "osmesa"]
    kinds = ["glfw"] if window else [chosen] if chosen else usual
    for kind in kinds:
        environment = os.environ | {"MUJOCO_GL": kind}
        if not subprocess.run([sys.executable, "-c", PROBE], env=environment, capture_output=True).returncode:
            os.environ["MUJOCO_GL"] = kind
            # MuJoCo reads the variable when it is imported, which may have happened already.
            if mujoco := sys.modules.get("mujoco"):
                contexts = importlib.reload(sys.modules[mujoco.Renderer.__module__].gl_context)
                vars(mujoco)["GLContext"] = contexts.GLContext
            return
    remedy = "Unset MUJOCO_GL, or install" if chosen else "Install"
    raise InputError(
        f"MuJoCo cannot draw with {' or '.join(kinds)}. {remedy} an OpenGL library. On Debian or Ubuntu: "
        f"sudo apt-get install {'libgl1 libgl1-mesa-dri' if window else 'libosmesa6'}"
    )
