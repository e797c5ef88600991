"""A run's `config.yaml`, which may have been edited, damaged or written by somebody else."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from omegaconf._utils import get_yaml_loader

from herl.config.resolve import TARGET, leaves
from herl.config.settings import STAGES, Config
from herl.envs.registry import NO_ENV
from herl.errors import InputError, require
from herl.runs.folder import CONFIG_FILE, RECORD_FILE, printable, read_record
from herl.runs.migrations import CONFIG


def read_config(folder: Path) -> Config:
    """A run's config in today's format. It imports nothing, and `${...}` in it is text."""
    record, file = read_record(folder), folder / CONFIG_FILE
    written = record.get("config", "")
    restore = "Restore it from a copy of the run" + f", or from the one inside {RECORD_FILE}" * bool(written)
    require(file.is_file(), f"{file} is missing. {restore}.")
    content, damaged = file.read_bytes(), f"{file} is cut off or damaged. {restore}."
    config = _parse(content, file, restore)
    require(_is_complete(config), damaged)
    now, then = content.replace(b"\r\n", b"\n"), written.encode(errors="replace")
    if then not in (now, b"") and (edits := _edits(config, _parse(then, folder / RECORD_FILE, "Restore it"))):
        require(not then.startswith(now), damaged)
        print(
            f"Warning: {file} was edited or damaged. Against its copy in {RECORD_FILE}, it has {edits}.",
            file=sys.stderr,
        )
    try:
        CONFIG.migrate(config, record["format_version"])
    except (KeyError, TypeError) as error:
        raise InputError(damaged) from error
    return config


@contextmanager
def blaming(folder: Path) -> Iterator[None]:
    """Name the file that a refused setting came from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {folder / CONFIG_FILE}: {printable(str(error))}") from error


def _parse(content: bytes, file: Path, advice: str) -> Config:
    try:
        config = yaml.load(content, get_yaml_loader())
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" in line {mark.line + 1}" if mark else ""
        cause = printable(str(getattr(error, "problem", None) or error).partition("\n")[0])
        raise InputError(f"{file} is cut off or damaged{where}: {cause}. {advice}.") from error
    require(isinstance(config, dict), f"{file} is cut off or damaged. {advice}.")
    if config.get("dataset") and isinstance(config.get("env"), dict) and config["env"].get("id") is None:
        config["env"]["id"] = NO_ENV
    return dict(config)


def _is_complete(config: Config) -> bool:
    """Whether it has what every release has written. The stages come last, so a cut loses one of them."""
    newer = ("curriculum", "actor_goals")
    stages = [config.get(name, "missing") for name in STAGES if name in config or name not in newer]
    return (
        all(isinstance(config.get(name), dict) for name in ("env", "task", "agent"))
        and isinstance(config["env"].get("id"), str)
        and "kwargs" in config["env"]
        and all(
            each is None or (isinstance(each, dict) and isinstance(each.get(TARGET), str)) for each in stages
        )
    )


def _edits(config: Config, written: Config) -> str:
    now, then = dict(leaves(config)), dict(leaves(written))
    edits = [f"no {key}" for key in then if key not in now]
    edits += [
        f"{key}={value} (was {then.get(key, 'absent')})"
        for key, value in now.items()
        if key not in then or (then[key] != value and repr(then[key]) != repr(value))
    ]
    return printable(", ".join(edits[:5]) + f" and {len(edits) - 5} more changes" * (len(edits) > 5))
