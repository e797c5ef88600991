"""Composing a config: Hydra merges the YAML files, and overrides go on top of those and of the defaults."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from herl.config import hydra_settings
from herl.config.limits import check_limits
from herl.config.offline import check_offline
from herl.config.overrides import escaped, is_set, key_of, parse, quote_path
from herl.config.resolve import TARGET, leaves, resolve, with_defaults
from herl.config.settings import BORROWED_GROUPS, GIVEN, STAGES, Config, config_folder
from herl.config.starting import with_networks_of_start
from herl.config.user_files import find_primary, named_groups, read_primary, readable, with_groups
from herl.envs.registry import NO_ENV
from herl.errors import HerlError, InputError, require, suggest
from herl.runs.folder import has_begun

PRIMARY, HYDRA_DEFAULTS = "primary", "hydra_defaults"
"""Names in Hydra's config store."""
ABSENT = object()


def to_plain(config: DictConfig) -> Config:
    with short_errors():
        return cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def to_yaml(config: Config) -> str:
    if config.get("dataset") and config["env"]["id"] == NO_ENV:
        config = config | {"env": config["env"] | {"id": None}}
    return OmegaConf.to_yaml(OmegaConf.create({key: value for key, value in config.items() if key != GIVEN}))


@contextmanager
def short_errors(subject: str = "") -> Iterator[None]:
    try:
        yield
    except HerlError:
        raise
    # Hydra and OmegaConf let the built-in errors out for some malformed values.
    except (
        HydraException,
        OmegaConfBaseException,
        YAMLError,
        ValueError,
        TypeError,
        RecursionError,
    ) as error:
        message = re.split(r"\n+(?:Config search path|See https|    full_key)", str(error))[0]
        if isinstance(error.__cause__, OmegaConfBaseException):
            message += " " + str(error.__cause__).partition("\n    full_key")[0]
        if key := getattr(error, "full_key", None):
            subject = subject or f"{key}: "
        raise InputError(f"Cannot read the config: {subject}{' '.join(message.split())}") from error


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


def _apply(config: DictConfig, override: str) -> None:
    """Set a key, or give it back its default for `~key`."""
    parsed = parse(quote_path(override))
    key, value = parsed.key_or_group, parsed.value()
    require(not parsed.is_sweep_override(), f"{override} gives several values. Give one, or a list as [a,b].")
    with short_errors(f"{override}: "):
        if not parsed.is_delete():
            OmegaConf.update(config, key, value, force_add=True)
            return
        complete = _completed(config)
        found = OmegaConf.select(complete, key, default=ABSENT, throw_on_resolution_failure=False)
        if found is ABSENT:
            known = dict(leaves(_unresolved(complete)))
            raise InputError(f"Unknown config key '{key}'. {suggest(key, known)}")
        require(value is None or value == found, f"Cannot delete {override[1:]}, because {key} is {found}.")
        section, _, name = key.rpartition(".")
        parent = OmegaConf.select(config, section)
        require(not OmegaConf.is_list(parent), f"Cannot delete {key}. Give the whole of {section}.")
        if parent:
            parent.pop(name, None)


def _unresolved(config: DictConfig) -> Config:
    return cast(Config, OmegaConf.to_container(config, enum_to_str=True))


def _completed(config: DictConfig) -> DictConfig:
    return OmegaConf.create(with_defaults(_unresolved(config)))


def apply_overrides(config: DictConfig, overrides: Sequence[str]) -> DictConfig:
    """The config with every default, and with overrides of single keys on top."""
    # A stage's keys and their defaults follow from its class.
    classes = [each for each in overrides if key_of(each) in [f"{stage}.{TARGET}" for stage in STAGES]]
    for override in classes:
        _apply(config, override)
    config = _completed(config)
    for override in overrides:
        if override not in classes:
            _apply(config, override)
    return _completed(config) if any(each.startswith("~") for each in overrides) else config


def overridden(sections: Config, overrides: Sequence[str]) -> Config:
    """A whole config from some sections' plain values, for a command that composes none."""
    for each in overrides:
        require(
            not parse(each).is_sweep_override(), f"{each} gives several values. Give one, or a list [a,b]."
        )
    return resolve(to_plain(apply_overrides(OmegaConf.create(escaped(sections)), overrides)))


def finish(config: DictConfig, overrides: Sequence[str]) -> Config:
    """Interpolated and checked, as plain values."""
    written = {key: value for key, value in _unresolved(config).items() if key != "hydra"}
    interpolated = {key: str(value) for key, value in leaves(written) if "${" in str(value)}
    for key, text in interpolated.items():
        require("runtime.output_dir" not in text, f"{key} cannot use Hydra's output_dir. Use ${{run_dir}}.")
    HydraConfig.instance().cfg = cast(Any, config)
    with short_errors():
        values = {str(key): config[key] for key in written}
    plain = {key: to_plain(value) if OmegaConf.is_config(value) else value for key, value in values.items()}
    complete = resolve(plain, list(map(key_of, overrides)), interpolated)
    check_limits(complete)
    check_offline(complete, list(map(key_of, overrides)))
    return complete


class Composer:
    """Hydra over herl's configs and, inside `with`, over folders of the user's own.

    Args:
        name: The primary config, as in Hydra's `--config-name`.
    """

    def __init__(self, *user_folders: Path | None, name: str | None = None) -> None:
        self._user_folders = [folder.expanduser() for folder in user_folders if folder]
        for folder in self._user_folders:
            require(folder.is_dir(), f"{folder} is not a folder. Give one that holds your YAML files.")
        self.name = name
        self._file = find_primary(name or "config", [*reversed(self._user_folders), config_folder()])
        # Options in a run's folder would take the place of herl's own, and nobody would have read them.
        self._user_folders = [folder for folder in self._user_folders if not has_begun(folder)]
        with short_errors(f"{self._file}: "):
            self._primary = read_primary(self._file)
        self._is_stock_primary = self._file == config_folder() / "config.yaml"
        self._cleanup = ExitStack()
        self._options: dict[str, list[str]] = {}
        self._merged: dict[tuple[str, ...], Config] = {}
        self._resolver_cache: dict[str, Any] = {}

    def __enter__(self) -> "Composer":
        self._cleanup.enter_context(_own_hydra())
        search_path = create_config_search_path(str(config_folder()))
        for folder in self._user_folders:
            search_path.prepend("user", f"file://{readable(folder.resolve(), self._cleanup)}")
        self.hydra = Hydra.create_main_hydra2("herl", search_path)
        ConfigStore.instance().store(HYDRA_DEFAULTS, {"hydra": hydra_settings.DEFAULTS})
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def options(self, key: str) -> list[str]:
        """The options of a group; none if the key is no group."""
        group = BORROWED_GROUPS.get(key, key.partition("@")[0])
        is_name = re.fullmatch(r"[\w/-]+", group) and group != "hydra"
        if group not in self._options:
            # The loader's own method copies the whole repository first.
            loader: Any = self.hydra.config_loader
            self._options[group] = loader.repository.get_group_options(group) if is_name else []
        return self._options[group]

    def is_for_hydra(self, override: str) -> bool:
        """Whether it picks an option of a group or is one of Hydra's own settings."""
        key = key_of(override)
        return bool(key.startswith("hydra.") or "/" in key or "@" in key or self.options(key))

    def spell_out(self, override: str) -> str:
        """The override as Hydra needs it."""
        parsed, key = parse(quote_path(override)), key_of(override)
        value = quote_path(override).partition("=")[2]
        if key not in (*STAGES, "env", "experiment", "recipe"):
            is_own_key = not (self.is_for_hydra(override) or parsed.is_delete())
            return f"++{key}={value}" if is_own_key else quote_path(override)
        group = f"{BORROWED_GROUPS[key]}@{key}" if key in BORROWED_GROUPS else key
        # Some groups are off unless chosen, and Hydra takes no null for a group.
        if parsed.is_delete() or (value == "null" and key in (*BORROWED_GROUPS, "experiment")):
            return f"~{group}" + f"={value}" * (value not in ("", "null"))
        known, chosen = self.options(key), parsed.value()
        for option in chosen if isinstance(chosen, list) and chosen and key not in STAGES else [chosen]:
            if not (option in known or parsed.is_sweep_override() or re.search(r"/|\$\{", str(option))):
                hint = suggest("none" if option is None else str(option), known)
                raise InputError(f"There is no {key}={value}. {hint}")
        return f"{group}={value}"

    def compose(self, overrides: Sequence[str]) -> Config:
        """The complete config of one run."""
        config = self.compose_job(overrides, None)[0]
        require(not config["resume"], "This is the config of a new run. Type resume=FOLDER after herl train.")
        return config

    def compose_job(self, overrides: Sequence[str], number: int | None) -> tuple[Config, DictConfig]:
        """The config of a sweep's job, or else of one run, and beside it the same with `hydra` in it."""
        try:
            return self._compose(overrides, number)
        except InputError as error:
            for file in self._headerless(overrides):
                raise InputError(
                    f"{error} Perhaps {file} lacks the first line '# @package _global_'."
                ) from None
            raise

    def hydra_section(self, overrides: Sequence[str]) -> Config:
        """Hydra's own settings, not interpolated. They are the same for all jobs of a sweep."""
        self._follow_searchpath(overrides)
        chosen = filter(self.is_for_hydra, overrides)
        fixed = [each for each in chosen if not parse(quote_path(each)).is_sweep_override()]
        return dict(self._merge_files(fixed)["hydra"])

    def print_info(self, topic: str, overrides: Sequence[str]) -> None:
        """Hydra's `--info`."""
        self._follow_searchpath(overrides)
        overrides = self._with_implied_options(overrides)
        with short_errors():
            self.hydra.show_info(topic, self._store_primary(overrides), list(map(self.spell_out, overrides)))

    def _follow_searchpath(self, overrides: Sequence[str]) -> None:
        """Hydra applies `hydra.searchpath` only while it composes, and `options` needs it before that."""
        typed = [parse(each).value() for each in overrides if key_of(each) == "hydra.searchpath"]
        with short_errors():
            written = OmegaConf.create({"hydra": self._primary.get("hydra")})
            paths = typed[0] if typed else OmegaConf.select(written, "hydra.searchpath")
        loader: Any = self.hydra.config_loader
        search_path = loader.get_search_path()
        for path in map(str, paths) if isinstance(paths, list | ListConfig) else ():
            if path not in [each.path for each in search_path.get_path()]:
                search_path.prepend("user", path, SearchPathQuery(provider="schema"))
                with short_errors():
                    loader.repository.initialize_sources(search_path)
                self._options.clear()

    def _merge_files(self, overrides: Sequence[str]) -> Config:
        """What the YAML files hold, with Hydra's own settings. Overrides of single keys are not yet in it."""
        chosen = tuple(filter(self.is_for_hydra, overrides))
        if chosen not in self._merged:
            merged = self._merged[chosen] = self._ask_hydra(self._store_primary(chosen), chosen)
            is_stock = not self._user_folders and self._file.parent == config_folder()
            if not is_stock or any(key_of(each).startswith("hydra") for each in chosen):
                hydra, defaults = merged["hydra"], self._ask_hydra(HYDRA_DEFAULTS, ())["hydra"]
                hydra_settings.refuse_unused(
                    dict(leaves(hydra)), dict(leaves(defaults)), hydra["runtime"]["choices"]
                )
        return self._merged[chosen]

    def _store_primary(self, overrides: Sequence[str]) -> str:
        """Give Hydra the primary config that goes with these overrides, and return its name."""
        with short_errors(f"{self._file}: "):
            own = read_primary(config_folder() / "config.yaml")["defaults"]
            chosen = [key_of(each) for each in overrides if each != "env=custom"]
            primary = with_groups(self._primary, self._file, own, chosen)
            ConfigStore.instance().store(
                PRIMARY, primary | {"defaults": [HYDRA_DEFAULTS, *primary["defaults"]]}
            )
        return PRIMARY

    def _ask_hydra(self, name: str, overrides: Sequence[str]) -> Config:
        spelt = [self.spell_out(override) for override in overrides]
        with short_errors():
            return _unresolved(self.hydra.compose_config(name, spelt, RunMode.RUN))

    def _headerless(self, overrides: Sequence[str]) -> Iterator[Path]:
        """The user's chosen presets whose keys Hydra puts under their group instead of at the top."""
        for group, _, option in (override.lstrip("+").partition("=") for override in overrides):
            for folder in self._user_folders if group not in STAGES else ():
                for file in (folder / group).glob("*.yaml") if self.options(group) else ():
                    if file.stem == option and b"@package" not in file.read_bytes().replace(b"\0", b""):
                        yield file

    def _compose(self, overrides: Sequence[str], number: int | None) -> tuple[Config, DictConfig]:
        in_sweep = number is not None
        self._follow_searchpath(overrides)
        hydra_settings.refuse_misplaced(overrides, in_sweep)
        for override in overrides:
            require(
                not parse(quote_path(override)).is_sweep_override(),
                f"{override} gives several values. Add -m to sweep over them, or write a list as [a,b].",
            )
        dirname = hydra_settings.override_dirname(self._merge_files(overrides)["hydra"], overrides)
        overrides = self._with_implied_options(overrides)
        merged = dict(self._merge_files(overrides))
        hydra = {
            key: value for key, value in merged.pop("hydra").items() if not key.endswith(("logging", "help"))
        }
        require(
            hydra["mode"] in (None, "MULTIRUN" if in_sweep else "RUN"),
            "hydra.mode=RUN is for one run. Leave out -m."
            if in_sweep
            else "Only herl train runs the sweep of hydra.mode.",
        )
        hydra["job"] = hydra["job"] | {
            "config_name": self._file.stem,
            "override_dirname": dirname.replace("${", "{"),
            **dict.fromkeys(("num", "id") if in_sweep else (), number),
        }
        # A typed option also wins over the key of a saved config.
        if "recipe" in map(key_of, overrides):
            merged["recipe"] = hydra["runtime"]["choices"].get("recipe") or "plain"
        with short_errors():
            config = apply_overrides(
                OmegaConf.create(merged), [each for each in overrides if not self.is_for_hydra(each)]
            )
            require("hydra" not in config, "hydra is a section. Set its keys, as in hydra.run.dir=FOLDER.")
            config.run_dir = hydra_settings.folder(hydra, _unresolved(config)["run_dir"], overrides, in_sweep)
            config.hydra = hydra
        # `${now:...}` is the same time for all jobs of a sweep.
        OmegaConf.set_cache(config, self._resolver_cache or OmegaConf.get_cache(config))
        self._resolver_cache = OmegaConf.get_cache(config)
        finished = finish(config, overrides) | {GIVEN: self._given(merged, overrides)}
        return with_networks_of_start(finished, list(map(key_of, overrides))), config

    def _with_implied_options(self, overrides: Sequence[str]) -> list[str]:
        """With the preset and the agent that follow from `env.id` and `dataset`, unless those were chosen."""
        merged, implied = self._merge_files(overrides), []
        given = self._given(merged, overrides)
        is_offline = is_set("dataset", overrides, otherwise=bool(merged.get("dataset")))
        if not (merged["hydra"]["runtime"]["choices"].get("env") or "env" in given):
            implied.append("env=custom" if is_offline or "env.id" in given else "env=fetch_reach")
        if is_offline and not {"agent", "agent._target_"} & set(given):
            implied.append("agent=iql")
        return [*implied, *overrides]

    def _given(self, merged: Config, overrides: Sequence[str]) -> list[str]:
        """The keys that were typed or that a file sets, apart from those of the groups' default options."""
        typed = {key_of(each) for each in overrides}
        named = {*typed, *(() if self._is_stock_primary else named_groups(self._primary))}
        written = dict(merged)
        defaults = ChainMap(*read_primary(config_folder() / "config.yaml")["defaults"][:-1])
        for stage in (defaults.keys() & STAGES) - named:
            default = read_primary(config_folder() / stage / f"{defaults[stage]}.yaml")
            values = merged.get(stage) or {}
            written[stage] = {key: value for key, value in values.items() if default.get(key) != value}
        return sorted({*typed, *dict(leaves(written))})
