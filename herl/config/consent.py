"""A stored run imports code from outside herl, or connects to a server, only with the user's consent.

The user consents by training with a name, or with `--trust`. Each consent leaves a receipt in the user's
home, which also covers copies of the run. Training leaves a second receipt in the run's folder, for
containers and clusters with another home. That one is void in a copy, so a download cannot bring its own.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from herl.config.schema import Values, targets
from herl.core import require, user_path
from herl.runs.folder import has_begun, printable, read_record

OWN_CLASS = re.compile(
    r"herl\.(agents|extensions\.curriculum|replay|structure)\.[A-Z]\w*|herl\.structure\.Reflection\.of"
    r"|herl\.envs\.camera\.fetch\.push_structure"
)
"""The names that need no consent. Not every `herl.` name is safe: `herl.geometry.np.load` is NumPy's."""
RECEIPTS, STAMP = ".trusted", "stamp"

_is_given = ContextVar("is_given", default=False)


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """Consent to whatever the runs that are opened inside `with` ask for."""
    require(isinstance(trust, bool), f"trust must be True or False, not {trust!r}.")
    token = _is_given.set(trust)
    try:
        yield
    finally:
        _is_given.reset(token)


def foreign_effects(config: Values) -> list[str]:
    """What a config, or a part of one, does beyond herl and Gymnasium's registry, such as `import my.f`."""
    env, tracking, ray = (_section(config, name) for name in ("env", "tracking", "ray"))
    # Gymnasium's adapters for the old Gym take another `module:id` as an argument.
    ids = [str(env.get("id")), str(_section(env, "kwargs").get("env_id"))]
    names = [each for each in ids if ":" in each.removeprefix("gymnasium_robotics:")]
    names += [name for name in targets(config) if not OWN_CLASS.fullmatch(name)]
    effects = [f"import {name}" for name in names]
    effects += [f"connect to tracking.{name}={value}" for name, value in tracking.items() if value]
    if ray.get("collectors") or ray.get("address", "auto") != "auto":
        effects.append(f"connect to ray.address={ray.get('address', 'auto')}")
    effects += [f"follow {key}={config[key]}" for key in ("defaults", "hydra") if key in config]
    return list(dict.fromkeys(effects))


def require_consent(
    config: Values, file: Path | None, own: Values | None = None, objects: Collection[str] = ()
) -> None:
    """Call this before anything is imported or built from stored settings.

    Args:
        config: The settings that will be used, in a config's sections. A policy's also hold its `run_id`.
        file: The `config.yaml` or the policy's file that they came from. None: this process made them.
        own: Settings that the user gave. What they name too needs no consent.
        objects: The names of the objects that the user gave, which need none either.
    """
    given = [*foreign_effects(own or {}), *(f"import {name}" for name in objects)]
    effects = [each for each in foreign_effects(config) if each not in given]
    if not (effects and file):
        return
    record = read_record(file.parent) if has_begun(file.parent) else {}
    # Earlier releases gave a run no id, so its content stands for it.
    run_id = str(config.get("run_id") or record.get("run_id") or record or file.read_bytes())
    folders = file.resolve().parents
    asked = [each for each in effects if not any(map(_is_mine, _receipts(run_id, each, *folders)))]
    require(
        _is_given.get() or not asked,
        f"{file} would {printable(', '.join(asked))}. herl has no record that you chose this for the run. "
        "If you trust its author, add --trust, or trust=True in Python. herl remembers that.",
    )
    _write_receipts(run_id, effects)


def record_consent(config: Values, folder: Path, run_id: str) -> None:
    """Note that the user has trained with this config in this folder."""
    if effects := foreign_effects(config):
        (folder / RECEIPTS).mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (folder / RECEIPTS / STAMP).touch(exist_ok=False)
        _write_receipts(run_id, effects, folder)


def _write_receipts(run_id: str, effects: list[str], *folders: Path) -> None:
    for file in (file for effect in effects for file in _receipts(run_id, effect, *folders)):
        with suppress(OSError):  # The home may be read-only.
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()


def _receipts(run_id: str, effect: str, *folders: Path) -> Iterator[Path]:
    """The files that would prove consent, in the user's home and in these run folders."""
    home = Path(os.environ.get("XDG_STATE_HOME") or user_path("~/.local/state"))
    places: dict[Path, Any] = {home / "herl" / "trusted": None} if home.is_absolute() else {}
    for folder in folders:
        with suppress(OSError):
            # The file system alone sets these. Renaming the folder keeps them, and copying does not.
            stamp = (folder / RECEIPTS / STAMP).lstat()
            places[folder / RECEIPTS] = stamp.st_ino, stamp.st_ctime_ns
    for place, seal in places.items():
        yield place / hashlib.sha256(ascii((run_id, effect, seal)).encode()).hexdigest()


def _is_mine(file: Path) -> bool:
    """Whether it exists, and is not that of another user of a shared disk."""
    try:
        return file.lstat().st_uid == (os.geteuid() if os.name == "posix" else 0)
    except OSError:
        return False


def _section(config: Values, name: str) -> Values:
    return config[name] if isinstance(config.get(name), dict) else {}
