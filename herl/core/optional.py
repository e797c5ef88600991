"""Optional dependencies."""

from importlib.util import find_spec

from herl.errors import require


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, with the command that installs them, unless the modules of an extra are there."""
    missing = [module for module in modules if not _is_installed(module)]
    require(
        not missing,
        f'{purpose} needs {" and ".join(missing)}. In herl\'s checkout, run: pip install ".[{extra}]"',
    )


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
