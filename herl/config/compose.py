"""Composing a config: the keys' defaults, then the YAML files as Hydra merges them, then the user's own."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from herl.config import hydra_settings
from herl.config.consent import require_consent
from herl.config.groups import BORROWED_GROUPS, DEFAULT_OPTIONS, GROUPS, config_folder, read_option
from herl.config.keys import RunSettings
from herl.config.merging import finished, merged, short_errors, unresolved
from herl.config.overrides import Setting, escaped, flattened, key_of, parse, read_keyword, read_override
from herl.config.schema import TARGET, Values, keys_of, leaves
from herl.config.settings import Config
from herl.config.stored import read_config, resumed_config
from herl.core import InputError, require, suggest, user_path
from herl.runs.folder import CONFIG_FILE, has_begun, holds_run

PRIMARY, HYDRA_DEFAULTS = "primary", "hydra_defaults"
"""Names in Hydra's config store."""
OPTION_KEYS = (*GROUPS, "env", "experiment")
PLAIN_KEYS = tuple(keys_of(RunSettings))


class Composer(ExitStack):
    """Composes configs, inside `with`, from herl's YAML files and those of the user.

    An override is either a choice, which Hydra gets because it picks an option or is one of Hydra's own
    settings, or a `Setting` of a single key, which goes on top of what Hydra has merged.

    Args:
        user_folders: Folders with GROUP/NAME.yaml. A file in a later one hides its namesake in an earlier.
        name: The primary config, as in Hydra's `--config-name`.
    """

    def __init__(self, *user_folders: Path | None, name: str | None = None) -> None:
        super().__init__()
        folders = [user_path(folder) for folder in reversed(user_folders) if folder]
        for folder in folders:
            require(folder.is_dir(), f"{folder} is not a folder. Give one that holds your YAML files.")
        self.objects: dict[str, Any] = {}
        """The classes, functions and environment that the caller gave, by name. They go into the config."""
        self._name, self._file = name, _find_primary(name or "config", [*folders, config_folder()])
        self._primary = _read_primary(self._file)
        # Options in a run's folder would take the place of herl's own, and nobody would have read them.
        self._folders = [*(each.resolve() for each in folders if not has_begun(each)), config_folder()]
        self._searchpath = dict(leaves(self._primary)).get("hydra.searchpath", [])
        self._is_stock = len(self._folders) == 1 and self._file.parent == config_folder()
        self._files: dict[tuple[str, ...], Values] = {}
        self._options: dict[str, list[str]] = {}
        self._last_tree = OmegaConf.create()

    def __enter__(self) -> Self:
        """Hydra's state is global. That of a calling program is left out until the exit."""
        running, store, version = GlobalHydra.instance(), ConfigStore.instance(), VersionBase.instance()
        for holder, name in (running, "hydra"), (store, "repo"), (version, "version_base"):
            self.callback(setattr, holder, name, getattr(holder, name))
        running.clear()
        # Hydra would merge a stored config of the caller's into our file of the same name.
        store.repo = {name: node for name, node in store.repo.items() if name.startswith(("hydra", "_dummy"))}
        initialize_config_dir(str(self._folders[0]), JobRuntime().get("name"), version_base="1.3")
        store.store(HYDRA_DEFAULTS, {"hydra": hydra_settings.DEFAULTS})
        return self

    def compose(self, overrides: Sequence[str], keywords: Mapping[str, Any] | None = None) -> Config:
        """The config of a new or a resumed run. The overrides win over the keywords of a call in Python."""
        choices, settings = self._split(overrides, keywords)
        if flattened(settings).get("resume") is None:
            config, _ = self.compose_job(overrides, None, keywords)
            require(not config.resume, "A file cannot resume a run. Type resume=FOLDER after herl train.")
            return config
        require(not self._name, "A resumed run keeps its own config. Leave out --config-name.")
        return resumed_config(choices, settings, self.objects)

    def compose_job(
        self, overrides: Sequence[str], number: int | None, keywords: Mapping[str, Any] | None = None
    ) -> tuple[Config, DictConfig]:
        """The config of a sweep's job, or of a single run if `number` is None, and its tree with `hydra`."""
        (choices, settings), in_sweep = self._split(overrides, keywords), number is not None
        typed = frozenset({*flattened(settings), *map(key_of, choices)})
        with short_errors():
            values = deepcopy(self._merge_files(self._with_preset(choices, settings)))
            hydra = values.pop("hydra")
            hydra_settings.refuse_misplaced(hydra, typed, in_sweep)
            given = typed.union(dict(leaves(values)))
            offline = {"agent": "iql"} if (values | flattened(settings)).get("dataset") else {}
            for group, option in (DEFAULT_OPTIONS | offline).items():
                if not (group in typed or _names_class(values, group)):
                    values[group] = read_option(group, option)[group] | values.get(group, {})
                    hydra["runtime"]["choices"][group] = option
            values = merged(values, settings, self.objects, typed)
            require("hydra" not in values, "hydra is a section. Set its keys, as in hydra.run.dir=FOLDER.")
            values["run_dir"] = hydra_settings.run_dir(hydra, values["run_dir"], typed, in_sweep)
            dirname = hydra_settings.override_dirname(hydra, overrides)
            hydra["job"].update(config_name=self._file.stem, override_dirname=dirname, num=number, id=number)
            tree = OmegaConf.create(hydra_settings.without_resolver(values | {"hydra": hydra}))
            # With this cache, `${now:...}` is the same time for all jobs of a sweep.
            OmegaConf.copy_cache(self._last_tree, tree)
            config, self._last_tree = finished(tree, self.objects, typed), tree
        return replace(config, given=given, is_new=True), tree

    def hydra_section(self, overrides: Sequence[str]) -> Values:
        """Hydra's own settings, not interpolated. They are the same for all jobs of a sweep."""
        choices, _ = self._split([each for each in overrides if not parse(each).is_sweep_override()])
        return dict(self._merge_files(choices)["hydra"])

    def print_info(self, topic: str, overrides: Sequence[str]) -> None:
        """Hydra's `--info`, about the YAML files that these overrides choose."""
        choices = self._with_preset(*self._split(overrides))
        hydra: Any = GlobalHydra.instance().hydra
        with short_errors():
            hydra.show_info(topic, PRIMARY, self._prepare(choices))

    def options(self, key: str) -> list[str]:
        """The options of a group. There are none if the key is no group."""
        group = BORROWED_GROUPS.get(key, key.partition("@")[0])
        if group not in self._options and group != "hydra" and re.fullmatch(r"[\w/-]+", group):
            with short_errors():
                self._prepare(())
                loader = GlobalHydra.instance().config_loader()
                self._options[group] = loader.get_group_options(group, config_name=PRIMARY)
        return self._options.get(group, [])

    def _split(
        self, overrides: Sequence[str], keywords: Mapping[str, Any] | None = None
    ) -> tuple[list[str], list[Setting]]:
        """Sort the keywords and then the overrides into choices and settings."""
        choices, settings = [], []
        for key, value in (keywords or {}).items():
            if key in OPTION_KEYS and isinstance(value, str | None):
                choices.append(f"{key}={'null' if value is None else value}")
            else:
                settings.append(read_keyword(key, value, self.objects))
        # The search path comes first, because it decides which groups there are.
        for override in sorted(overrides, key=lambda each: key_of(each) != "hydra.searchpath"):
            setting = read_override(override, "Add -m to sweep over them, or write a list as [a,b].")
            if (key := setting.key) == "hydra.searchpath":
                self._searchpath, self._options = setting.value, {}
            if re.search(r"^hydra\.|[/@]", key) or (key not in PLAIN_KEYS and self.options(key)):
                choices.append(override)
            else:
                settings.append(setting)
        return choices, settings

    def _with_preset(self, choices: list[str], settings: Sequence[Setting]) -> list[str]:
        """If nobody chose a preset, it is `custom` for an id or a dataset, and otherwise `fetch_reach`."""
        files = self._merge_files(choices)
        values = dict(leaves(files)) | flattened(settings)
        if files["hydra"]["runtime"]["choices"].get("env") or "env" in (*values, *map(key_of, choices)):
            return choices
        return ["env=custom" if values.get("dataset") or "env.id" in values else "env=fetch_reach", *choices]

    def _merge_files(self, choices: Sequence[str]) -> Values:
        """What the chosen YAML files hold, with Hydra's own settings."""
        if tuple(choices) not in self._files:
            with short_errors():
                values = unresolved(compose(PRIMARY, self._prepare(choices), return_hydra_config=True))
            if not self._is_stock or any("hydra" in key_of(each) for each in choices):
                untouched = unresolved(compose(HYDRA_DEFAULTS, return_hydra_config=True))
                hydra_settings.refuse_unsupported(values["hydra"], untouched["hydra"])
            self._files[tuple(choices)] = values
        return self._files[tuple(choices)]

    def _prepare(self, choices: Sequence[str]) -> list[str]:
        """Store the primary config that goes with these choices, and return them as Hydra needs them."""
        spelt = [self._spell_out(each) for each in choices if key_of(each) != "hydra.searchpath"]
        require(isinstance(self._searchpath, list), "hydra.searchpath must be a list, such as [file://more].")
        paths = [*(escaped(f"file://{folder}") for folder in self._folders[1:]), *self._searchpath]
        chosen = [key_of(each) for each in choices if each != "env=custom"]
        primary = _with_groups(self._primary, self._file, chosen)
        primary["defaults"] = [HYDRA_DEFAULTS, *primary["defaults"]]
        primary["hydra"] = (primary.get("hydra") or {}) | {"searchpath": paths}
        ConfigStore.instance().store(PRIMARY, primary)
        return spelt

    def _spell_out(self, override: str) -> str:
        (key, chosen, is_deletion), text = read_override(override), override.partition("=")[2]
        if key not in OPTION_KEYS:
            return str(parse(override).input_line)
        group = f"{BORROWED_GROUPS[key]}@{key}" if key in BORROWED_GROUPS else key
        # Some groups are off unless they are chosen, and Hydra takes no null for a group.
        if is_deletion or (chosen is None and key in (*BORROWED_GROUPS, "experiment")):
            return f"~{group}" if chosen is None else f"~{group}={text}"
        if not (chosen in self.options(key) or re.search(r"/|\$\{", str(chosen))):
            hint = suggest("none" if chosen is None else str(chosen), self.options(key))
            own = " For an environment of your own, write env.id=NAME." if key == "env" else ""
            raise InputError(f"There is no {key}={text}. {hint}{own}")
        # Without this header, Hydra puts a preset's keys under its group, and the errors make no sense.
        for file in (folder / key / f"{chosen}.yaml" for folder in self._folders if key not in GROUPS):
            advice = f"{file} must begin with '# @package _global_', in UTF-8 without a byte-order mark."
            require(not file.is_file() or re.match(rb"\s*#\s*@package", file.read_bytes()), advice)
        return f"{group}={text}"


def _find_primary(name: str, folders: Sequence[Path]) -> Path:
    """The first file of this name in the folders, or else the file at this path."""
    file = user_path(name if name.lower().endswith((".yaml", ".yml")) else f"{name}.yaml")
    for path in (*(folder / file for folder in folders), file):
        if path.is_file():
            return path
    hint = suggest(name, {each.stem for folder in folders for each in folder.glob("*.yaml")})
    raise InputError(f"There is no config {file}. Give its path, or its folder as --config-path. {hint}")


def _read_primary(file: Path) -> Values:
    """The file's content. A run's own config comes without the folder that this run has taken."""
    if file.name == CONFIG_FILE and holds_run(file.parent):
        saved = read_config(file.parent)
        require_consent(saved, file)
        return dict(escaped(saved), run_dir=None)
    with short_errors(f"{file}: "), file.open("rb") as stream:
        content = unresolved(OmegaConf.load(stream))
    advice = f"{file} must hold keys and their values, such as 'seed: 1', and its defaults must be a list."
    require(isinstance(content, dict) and isinstance(content.get("defaults", []), list), advice)
    is_copy_of_a_run = "resume" in content and has_begun(Path(str(content.get("run_dir"))))
    return dict(content, run_dir=None) if is_copy_of_a_run else content


def _with_groups(primary: Values, file: Path, chosen: Collection[str]) -> Values:
    """The primary config with each of herl's groups in its defaults list, so that options can be chosen.

    Args:
        chosen: The groups with a typed option, which replaces a class that the file names.
    """
    built = {group for group in GROUPS if _names_class(primary, group)}
    has_env = isinstance(primary.get("env"), dict) and "id" in primary["env"]
    for group, is_fixed in {"env": has_env, "experiment": has_env and built}.items():
        advice = f"{file} takes the place of the option for {group}. Leave out {group}=, and set single keys."
        require(not (is_fixed and group in chosen), advice)
    primary = {key: value for key, value in primary.items() if key not in built or key not in chosen}
    entries = primary.get("defaults", [])
    if "config" in entries:
        return primary
    overriding = [entry for entry in entries if _group(entry).startswith("override ")]
    listed = [entry for entry in entries if entry not in overriding]
    own = _read_primary(config_folder() / CONFIG_FILE)["defaults"]
    lacking = {_group(entry): entry for entry in own if _group(entry) not in map(_group, listed)}
    # The file's keys win over a preset, and an experiment wins over the file.
    listed += [lacking.pop(name) for name in ("_self_", "experiment") if name in lacking]
    if "env" in lacking:
        listed.insert(listed.index("_self_"), lacking.pop("env"))
    return primary | {"defaults": [*lacking.values(), *listed, *overriding]}


def _names_class(values: Values, group: str) -> bool:
    """Whether the values say which class the group has, or that it is off."""
    section = values.get(group, {})
    return not isinstance(section, dict) or TARGET in section


def _group(entry: Any) -> str:
    return str(next(iter(entry), "") if isinstance(entry, dict) else entry).removeprefix("/")
