"""The user's own YAML files: folders of options, and the primary config that `--config-name` picks."""

import re
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from herl.config.consent import require_consent
from herl.config.overrides import escaped
from herl.config.resolve import TARGET
from herl.config.settings import STAGES, Config
from herl.config.stored import read_config
from herl.errors import InputError, require, suggest
from herl.runs.folder import CONFIG_FILE, RECORD_FILE, has_begun, holds_run


def _tidy(content: bytes) -> bytes:
    """Hydra overlooks `# @package` behind a byte-order mark, a comment or `---`, so it is put first."""
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    header = re.search(r"^# *@package .*\n?", text, re.MULTILINE)
    return (header[0] + text[: header.start()] + text[header.end() :] if header else text).encode()


def readable(folder: Path, cleanup: ExitStack) -> Path:
    """The folder, or a tidied copy of it."""
    if all(_tidy(file.read_bytes()) == file.read_bytes() for file in folder.glob("*/*.yaml")):
        return folder
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for file in folder.rglob("*.yaml"):
        (copy / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        (copy / file.relative_to(folder)).write_bytes(_tidy(file.read_bytes()))
    return copy


def find_primary(name: str, folders: Sequence[Path]) -> Path:
    """The first file of this name in the folders, or else the file at this path."""
    file = Path(name if name.lower().endswith((".yaml", ".yml")) else f"{name}.yaml").expanduser()
    for path in (*(folder / file for folder in folders), file):
        if path.is_file():
            return path
    hint = suggest(name, {each.stem for folder in folders for each in folder.glob("*.yaml")})
    raise InputError(f"There is no config {file}. Give its path, or its folder as --config-path. {hint}")


def read_primary(file: Path) -> Config:
    """The file's content. A run's own config comes without the folder that this run has taken."""
    if file.name == CONFIG_FILE and holds_run(file.parent):
        require(
            has_begun(file.parent),
            f"{file} lies among a run's files, without {RECORD_FILE}. If you wrote it, give it another name.",
        )
        saved = read_config(file.parent)
        require_consent(saved, file)
        return dict(escaped(saved), run_dir=None)
    content: Any = OmegaConf.to_container(OmegaConf.create(_tidy(file.read_bytes()).decode()))
    require(
        isinstance(content, dict) and isinstance(content.get("defaults", []), list),
        f"{file} must hold keys and their values, such as 'seed: 1', and its defaults must be a list.",
    )
    is_copy_of_a_run = "resume" in content and has_begun(Path(str(content.get("run_dir"))))
    return dict(content, run_dir=None) if is_copy_of_a_run else dict(content)


def with_groups(primary: Config, file: Path, own: list[Any], chosen: Collection[str]) -> Config:
    """The primary config, with each entry of herl's `own` defaults list that its list lacks.

    Args:
        chosen: The groups with a typed option, which replaces the class that the file names.
    """
    built = [name for name in STAGES if name in primary and _names_its_class(primary[name])]
    has_env = isinstance(primary.get("env"), dict) and "id" in primary["env"]
    for group, is_fixed in {"env": has_env, "experiment": has_env and built}.items():
        require(
            not (is_fixed and group in chosen),
            f"{file} takes the place of the option for {group}. Leave out {group}=, and set single keys.",
        )
    primary = {key: value for key, value in primary.items() if key not in built or key not in chosen}
    listed = primary.get("defaults", [])
    if "config" in listed:
        return primary
    overriding = [entry for entry in listed if _group(entry).startswith("override ")]
    listed = [entry for entry in listed if entry not in overriding]
    listed += ["_self_"] * ("_self_" not in listed)
    lacking = {_group(entry): entry for entry in own if _group(entry) not in map(_group, listed)}
    env, experiment = lacking.pop("env", None), lacking.pop("experiment", None)
    if env:
        listed.insert(listed.index("_self_"), env)
    stages = [{group: None} if group in built else entry for group, entry in lacking.items()]
    return primary | {"defaults": [*stages, *listed, *filter(None, [experiment]), *overriding]}


def named_groups(primary: Config) -> list[str]:
    """The groups for which the file picks an option or a class."""
    listed = [
        _group(entry).removeprefix("override ").removeprefix("/") for entry in primary.get("defaults", [])
    ]
    return listed + [name for name in STAGES if name in primary and _names_its_class(primary[name])]


def _names_its_class(section: Any) -> bool:
    return section is None or (isinstance(section, dict) and TARGET in section)


def _group(entry: Any) -> str:
    return str(next(iter(entry), "") if isinstance(entry, dict) else entry).removeprefix("/")
