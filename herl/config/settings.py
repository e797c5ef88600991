"""`Config`, the complete settings of one run, and checking plain values against its keys."""

import inspect
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import MISSING, dataclass, field, fields, replace
from difflib import get_close_matches
from functools import partial
from itertools import product
from typing import Any, Self, get_args

from gymnasium import Env
from omegaconf import OmegaConf

from herl.config.groups import GROUPS, packaged_options, read_option
from herl.config.keys import ClassArguments, RunSettings, Section
from herl.config.schema import PARTIAL, TARGET, Values, accepts, convert, is_under, keys_of, leaves, locate
from herl.core import InputError, find_modules_here, require, suggest
from herl.datasets import LogSettings
from herl.envs import NO_ENV, Perturbations, TaskOverrides
from herl.envs.arm import ARM_ID, ArmSettings

Owners = dict[str, Callable[..., Any]]
"""Like `SECTIONS`, but also with the class of each group, and with the top level under the empty name."""
SECTIONS: dict[str, Any] = {
    each.name: get_args(each.type)[1] if get_args(each.type) else each.type
    for each in fields(RunSettings)
    if each.default is MISSING and each.name not in GROUPS
}
"""By section, the class that declares its keys."""
OTHER_NAMES = {"lr": "learning_rate", "discount": "gamma", "buffer_size": "capacity", "steps": "total_steps"}
"""What other libraries call some keys."""


@dataclass(frozen=True, kw_only=True)
class Config(RunSettings):
    """The keys of `herl.config.keys`, and what is known of where their values came from."""

    objects: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The classes, functions and environment that the caller gave, by the names that stand for them."""
    typed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The dotted keys and the groups that were set in the command or the call."""
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The typed keys, and those that a preset or another file set."""
    is_new: bool = field(default=False, compare=False, repr=False)
    """False once herl has made its choices, as in a config that a run has saved. Then no key is open."""

    @property
    def env_source(self) -> Any:
        """The environment's id, or the class, factory or instance that the caller gave."""
        return self.objects.get(self.env.id, self.env.id)

    @property
    def env_kwargs(self) -> Values:
        """The environment's arguments. For an arm, the keys under `arm` are among them."""
        given = {key: value for key, value in self.arm if value != getattr(ArmSettings, key)}
        advice = f"arm.{min(given, default='')} would have no effect on {self.env.id}. Add env=arm."
        require(not given or self.env.id.endswith(ARM_ID), advice)
        return self.env.kwargs | given

    @property
    def is_live(self) -> bool:
        """Whether the caller gave an instance of the environment."""
        return isinstance(self.env_source, Env)

    @property
    def perturbations(self) -> Perturbations:
        return Perturbations(**dict(self.perturb))

    @property
    def log_settings(self) -> LogSettings:
        return LogSettings(**dict(self.columns))

    def task_overrides(self) -> TaskOverrides:
        return TaskOverrides(**self.build(self.task))

    def is_open(self, key: str) -> bool:
        """Whether herl may choose this dotted key or this group's option, because the user has not."""
        section = key.partition(".")[0]
        if key in ("agent", f"agent.{TARGET}"):
            return self.is_new and not self.given & {"agent", f"agent.{TARGET}"}
        # The keys of a replay stage depend on each other, so setting any of them fixes them all.
        scope = section if section in GROUPS and section != "agent" else key
        return self.is_new and not any(is_under(each, scope) for each in self.given)

    def open_settings(self, settings: Mapping[str, Any]) -> Values:
        """Those settings that are open, with the open keys that an option sets in other sections."""
        result = {key: value for key, value in settings.items() if self.is_open(key)}
        for group in result.keys() & GROUPS:
            if isinstance(result[group], str):
                others = leaves(read_option(group, result[group]) | {group: {}})
                result |= {key: value for key, value in others if self.is_open(key)}
        return result

    def with_defaults(self, settings: Mapping[str, Any]) -> Self:
        """A copy with those of the settings that the user has left open. They are given as for `updated`."""
        # The user's keys of the agent also hold for an agent that herl chooses.
        kept = {key: value for key, value in leaves({"agent": self.agent}) if not self.is_open(key)}
        return replace(self.updated(self.open_settings(settings) | kept), given=self.given)

    def updated(self, settings: Mapping[str, Any]) -> Self:
        """A copy with these settings, by dotted key. A group takes an option's name or a whole dict."""
        values = self.to_dict()
        for key in sorted(settings, key=lambda key: "." in key):
            (section, _, name), value = key.partition("."), deepcopy(settings[key])
            if name:
                values[section][name] = value
            else:
                is_option = key in GROUPS and isinstance(value, str)
                values[key] = read_option(key, value)[key] if is_option else value
        return replace(self, **checked(values, self.objects), given=self.given | set(settings))

    def locate(self, name: str) -> Callable[..., Any]:
        """The class or function that a `_target_` names."""
        return locate(name, self.objects)

    def build(self, value: Any, **offered: Any) -> Any:
        """The value with each `{_target_: ...}` in it called, or only bound if it has `_partial_: true`.

        A section gives a dict. The outermost target also gets those `offered` arguments that it accepts.
        """
        if isinstance(value, list):
            return [self.build(each) for each in value]
        if not isinstance(value, dict | Section):
            return value
        arguments = {key: self.build(each) for key, each in dict(value).items()}
        if TARGET not in arguments:
            return arguments
        name, is_partial = arguments.pop(TARGET), arguments.pop(PARTIAL, False)
        function = self.locate(str(name))
        offered = {key: each for key, each in offered.items() if accepts(function, key)}
        for key in arguments.keys() & offered.keys():
            fix = f"Set {key}=VALUE for the whole run" if key in keys_of(RunSettings) else "Leave it out"
            raise InputError(f"herl itself gives {name} its {key}. {fix}.")
        bound = partial(function, **arguments, **offered)
        if is_partial:
            return bound
        try:
            inspect.signature(function).bind(**bound.keywords)
        except TypeError as error:
            advice = f"Set it, or add {PARTIAL}: true if herl is to call it."
            raise InputError(f"Cannot call {name}: {error}. {advice}") from None
        return bound()

    def to_dict(self) -> Values:
        """Every key, as nested plain values that the caller may change."""
        values = {each.name: getattr(self, each.name) for each in fields(RunSettings)}
        return deepcopy(values | {name: dict(values[name]) for name in SECTIONS})

    def to_yaml(self) -> str:
        """The text of `config.yaml`."""
        values = self.to_dict()
        if self.env.id == NO_ENV:
            values["env"]["id"] = None
        return OmegaConf.to_yaml(OmegaConf.create(values))


def owners_of(values: Values, objects: Mapping[str, Any]) -> Owners:
    """This imports the class of each group. A group is left out if it is off, or not yet interpolated."""
    owners: Owners = {"": RunSettings}
    for name in (*GROUPS, *SECTIONS):
        section = values.get(name)
        advice = f"{name} is a section, but holds {section!r}. Set its keys, as in {name}.KEY=VALUE."
        require(isinstance(section, dict | None), advice)
        if name in SECTIONS:
            owners[name] = SECTIONS[name]
        elif section and section.get(TARGET) is not None and "${" not in str(section[TARGET]):
            owners[name] = locate(str(section[TARGET]), objects, f"{name}.{TARGET}")
    return owners


def checked(values: Values, objects: Mapping[str, Any], interpolated: Collection[str] = ()) -> Values:
    """The fields of a `RunSettings`, with defaults. `interpolated` lists the dotted keys that held `${}`."""
    owners = owners_of(values, objects)
    top = {key: value for key, value in values.items() if key not in (*SECTIONS, *GROUPS)}
    result = _checked_section("", top, owners, interpolated)
    sections = {name: dict(values.get(name) or {}) for name in (*SECTIONS, *GROUPS)}
    sections["env"]["id"] = sections["env"].get("id") or (NO_ENV if result["dataset"] else None)
    require(sections["env"]["id"], "A run needs the environment's id, such as env.id=my.envs:MyTask-v0.")
    for name, owner in SECTIONS.items():
        kind = owner if issubclass(owner, Section) else ClassArguments
        result[name] = kind(**_checked_section(name, sections[name], owners, interpolated))
    for name in GROUPS:
        target, result[name] = sections[name].pop(TARGET, None), None
        if name in owners:
            result[name] = {TARGET: target, **_checked_section(name, sections[name], owners, interpolated)}
        elif key := next(iter(sections[name]), None):
            raise InputError(f"{name}.{key} is set, but {name} is off. Choose an option for {name} too.")
    if ":" in result["env"].id.removeprefix("gymnasium_robotics:"):
        find_modules_here()
    return result


def _checked_section(section: str, values: Values, owners: Owners, interpolated: Collection[str]) -> Values:
    require(TARGET not in values, f"{section or 'The config'} takes keys and values, and no class.")
    keys = keys_of(owners[section])
    result = {name: key.default for name, key in keys.items()}
    for name, value in values.items():
        dotted = f"{section}.{name}".removeprefix(".")
        if name in keys:
            result[name] = convert(dotted, value, keys[name], section in GROUPS, dotted in interpolated)
        elif section in GROUPS and accepts(owners[section], name):
            result[name] = value
        else:
            raise InputError(f"Unknown config key '{dotted}'. {_advice(section, str(name), owners)}")
    return result


def _advice(section: str, name: str, owners: Owners) -> str:
    """A sentence on the key that the user may have meant by a name that this section lacks."""
    name, group = OTHER_NAMES.get(name, name), section or "agent"
    # The student's keys repeat those of the agent and of learning, and few runs have a student.
    order = sorted(owners, key=lambda each: (each != section, each == "student"))
    keys = {each: list(keys_of(owners[each])) for each in order}
    keys[""] += [*SECTIONS, *GROUPS]
    if group in GROUPS and not any(name in keys[each] for each in ([section] if section else keys)):
        classes = {option: values[TARGET] for option, values in packaged_options(group).items()}
        options = [option for option, path in classes.items() if path and accepts(locate(path, {}), name)]
        if options:
            return f"It needs another option for {group}: {', '.join(options)}."
    for similarity, home in product((1, 0.85, 0.7), keys):
        if nearest := get_close_matches(name, keys[home], 1, similarity):
            return f"Did you mean '{'.'.join(filter(None, (home, nearest[0])))}'?"
    return suggest(name, keys[section])
