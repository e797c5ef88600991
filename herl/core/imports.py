"""Finding modules that may not be there: optional dependencies, and the user's own."""

import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from herl.errors import require


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise, with the command that installs the extra, unless all of its modules are there."""
    missing = " and ".join(module for module in modules if not _is_installed(module))
    require(not missing, f'{purpose} needs {missing}. In herl\'s checkout, run: pip install ".[{extra}]"')


def _is_installed(module: str) -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec(module) is not None
    return False


def find_modules_here() -> None:
    """Let imports find the user's modules in the current folder, as `python -m herl` does.

    Call it only once the user has named such a module. The folder may be somebody else's run, and libraries
    try to import optional modules by name.
    """
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
