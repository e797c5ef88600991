"""Composing the YAML groups and the command line's overrides with Hydra."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from herl.config.resolve import resolve
from herl.config.settings import Config
from herl.errors import InputError, require, suggest

BORROWED_GROUPS = {"second_goals": "goals", "actor_sampler": "sampler"}
PATH_KEYS = ("run_dir", "resume", "start_from", "demonstrations.path", "hydra.sweep.dir")


def config_folder() -> Path:
    """The packaged `configs`, or the checkout's. Hydra finds both only by an absolute path."""
    package = Path(__file__).resolve().parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def to_plain(config: DictConfig) -> Config:
    with short_errors():
        return cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def to_yaml(config: Config) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(config))


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, UnicodeDecodeError) as error:
        message = re.split(r"\n+(?:Config search path|See https|    full_key)", str(error))[0]
        cause = f" {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
        raise InputError(f"Cannot read the config: {message}{cause}") from error


def env_kwargs(overrides: Sequence[str]) -> Config:
    """From the overrides env.kwargs.KEY=VALUE. Among them, `max_episode_steps` sets the time limit."""
    overrides = [override.lstrip("+") for override in overrides]
    for override in overrides:
        require(
            override.startswith("env.kwargs.") and "=" in override,
            f"'{override}' is not an argument of the environment. Write env.kwargs.KEY=VALUE.",
        )
    with short_errors():
        return to_plain(OmegaConf.from_dotlist([each.removeprefix("env.kwargs.") for each in overrides]))


def _tidy(content: bytes) -> bytes:
    """Hydra overlooks `# @package` behind a byte-order mark, a comment or `---`, so it is put first."""
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    header = re.search(r"^# *@package .*\n?", text, re.MULTILINE)
    return (header[0] + text[: header.start()] + text[header.end() :] if header else text).encode()


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Set aside the Hydra of a program that calls herl, with the configs that it has registered."""
    store = ConfigStore.instance()
    kept: dict = {kind: kind.instance() for kind in (Plugins, SourcesRegistry, ConfigStore)}
    instances, configs = Singleton._instances, store.repo
    Singleton._instances = kept
    store.repo = {name: node for name, node in configs.items() if name.startswith(("hydra", "_dummy"))}
    try:
        yield
    finally:
        Singleton._instances, store.repo = instances, configs


class Composer:
    """Hydra over herl's configs and, inside `with`, over a folder of the user's own."""

    def __init__(self, user_folder: Path | None = None) -> None:
        require(user_folder is None or user_folder.is_dir(), f"--config-dir {user_folder} is not a folder.")
        self._user_folder = user_folder
        self._cleanup = ExitStack()

    def __enter__(self) -> "Composer":
        self._cleanup.enter_context(_own_hydra())
        search_path = create_config_search_path(str(config_folder()))
        if self._user_folder:
            search_path.prepend("user", f"file://{self._readable(self._user_folder.resolve())}")
        self.hydra = Hydra.create_main_hydra2("herl", search_path)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _readable(self, folder: Path) -> Path:
        """The folder, or a tidied copy of it."""
        files = {file: file.read_bytes() for file in folder.glob("*/*.yaml")}
        if all(_tidy(content) == content for content in files.values()):
            return folder
        copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        for file, content in files.items():
            (copy / file.parent.name).mkdir(exist_ok=True)
            (copy / file.relative_to(folder)).write_bytes(_tidy(content))
        return copy

    def options(self, key: str) -> list[str]:
        """The options of a group; none if the key is no group."""
        return [] if "." in key else self.hydra.config_loader.get_group_options(BORROWED_GROUPS.get(key, key))

    def spell_out(self, override: str) -> str:
        """The override as Hydra needs it. Most keys are in no YAML file, so it is told to add them."""
        key, (_, equals, value) = key_of(override), override.partition("=")
        if override.startswith("~") or "/" in key or "@" in key:
            return override
        require(key and equals, f"'{override}' is not an override. Write KEY=VALUE, such as env=fetch_push.")
        if known := self.options(key):
            if value == "null" and key in (*BORROWED_GROUPS, "experiment"):
                # They are off unless chosen, and Hydra takes no null for a group.
                return f"~{BORROWED_GROUPS[key]}@{key}" if key in BORROWED_GROUPS else f"~{key}"
            for option in value.split(",") if re.fullmatch(r"[\w,. -]*", value) else ():
                hint = suggest("none" if option == "null" else option, known)
                require(option in known, f"There is no {key}={option}. {hint}")
            return f"{BORROWED_GROUPS[key]}@{key}={value}" if key in BORROWED_GROUPS else f"{key}={value}"
        if key in PATH_KEYS and value != "null" and not value.startswith(("'", '"')):
            value = "'" + value.replace("'", "\\'") + "'"
        return f"{override.partition('=')[0]}={value}" if key.startswith("hydra.") else f"++{key}={value}"

    def compose(self, overrides: Sequence[str]) -> Config:
        """The complete config of one run."""
        try:
            return self._compose(overrides)
        except InputError as error:
            for file in self._headerless(overrides):
                raise InputError(
                    f"{error} Perhaps {file} lacks the first line '# @package _global_'."
                ) from None
            raise

    def _headerless(self, overrides: Sequence[str]) -> Iterator[Path]:
        """The user's chosen presets whose keys Hydra puts under their group instead of at the top."""
        for group, _, option in (override.partition("=") for override in overrides):
            if self._user_folder and group in ("env", "experiment"):
                file = self._user_folder / group / f"{option}.yaml"
                if file.is_file() and b"@package" not in file.read_bytes().replace(b"\0", b""):
                    yield file

    def _compose(self, overrides: Sequence[str]) -> Config:
        spelt = [self.spell_out(override) for override in overrides]
        with short_errors():
            config = self.hydra.compose_config("config", spelt, RunMode.RUN)
        OmegaConf.set_struct(config, False)
        del config["hydra"]
        return resolve(to_plain(config), [key_of(override) for override in overrides])
