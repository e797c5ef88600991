"""The cores and memory that this process may use, also inside a container, and the installed packages."""

import ctypes
import math
import os
import platform
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = ("herl", "torch", "numpy", "gymnasium", "gymnasium-robotics", "mujoco", "hydra-core", "llvmlite")


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def available_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    old_files = cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"
    limit = _words(cgroup / "cpu.max") or [word for file in old_files for word in _words(file)]
    if len(limit) == 2 and limit[0].isdigit():
        cores = min(cores, math.ceil(int(limit[0]) / int(limit[1])))
    return cores


def free_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """Bytes that this process could still take, or infinity where the system does not say."""
    limits = [math.inf]
    words = _words(Path("/proc/meminfo"))
    if "MemAvailable:" in words:
        limits.append(1024 * int(words[words.index("MemAvailable:") + 1]))
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        limits += [int(word) for word in _words(cgroup / file) if word.isdigit()]
    return min(limits)


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def release_freed_memory() -> None:
    """glibc rarely reuses the holes that torch leaves in the heap, so a run would grow by 1 kB a step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def versions(*more: str) -> dict[str, str]:
    """Python's version, and that of each installed package that bears on a result."""
    found = {"python": platform.python_version()}
    for name in (*PACKAGES, *more):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def hardware() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"(?m)^model name\s*:(.*)", Path("/proc/cpuinfo").read_text())[0].strip()
    return {"system": platform.system(), "processor": processor, "cores": available_cores()}
