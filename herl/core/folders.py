"""The current folder, in which the user's modules and relative paths are found."""

import sys
from pathlib import Path


def find_modules_here() -> None:
    """Let imports find the user's modules in the current folder, as `python -m herl` does.

    Call it only when such a module is wanted. The folder may be somebody else's run, and libraries try to
    import optional modules by name.
    """
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
