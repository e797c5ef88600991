"""Putting the user's settings on top of the files' values, and interpolating and checking the result."""

import inspect
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, cast

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from herl.agents import ActorCritic
from herl.config.groups import GROUPS
from herl.config.overrides import Setting, escaped, flattened
from herl.config.schema import TARGET, Values, defaults_of, is_under, keys_of, leaves, targets
from herl.config.settings import Config, checked, owners_of
from herl.core import HerlError, InputError, machine, require, suggest
from herl.envs import NO_ENV, Perturbations, TaskOverrides

MOST_LAYERS = 256
# Hydra and OmegaConf let the built-in errors out for some malformed values.
LIBRARY_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, ValueError, TypeError, RecursionError)


@contextmanager
def short_errors(subject: str = "") -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into a message of one line."""
    try:
        yield
    except HerlError:
        raise
    except LIBRARY_ERRORS as error:
        message = re.split(r"\n+(?:Config search path|See https|    full_key)", str(error))[0]
        if isinstance(error.__cause__, OmegaConfBaseException):
            message += " " + str(error.__cause__).partition("\n    full_key")[0]
        if key := getattr(error, "full_key", None):
            subject = subject or f"{key}: "
        raise InputError(f"Cannot read the config: {subject}{' '.join(message.split())}") from error


def unresolved(tree: Any) -> Values:
    return cast(Values, OmegaConf.to_container(tree, enum_to_str=True))


def overridden(values: Values, settings: Sequence[Setting], objects: Mapping[str, Any]) -> Config:
    """A config from stored values, in which `${...}` is text, with the settings on top."""
    typed = frozenset(flattened(settings))
    with short_errors():
        return finished(OmegaConf.create(merged(escaped(values), settings, objects, typed)), objects, typed)


def merged(
    values: Values, settings: Sequence[Setting], objects: Mapping[str, Any], typed: Collection[str]
) -> Values:
    """The values with the settings on top and the defaults beneath, not yet interpolated or checked."""
    tree = OmegaConf.create(values)
    for setting in settings:
        with short_errors(f"{setting.key}: "):
            if setting.is_deletion:
                _delete(tree, setting.key, setting.value, objects)
            else:
                OmegaConf.update(tree, setting.key, setting.value, force_add=True)
    values = unresolved(tree)
    # A preset tunes its own class. Another that is typed in its place may lack some of those keys.
    for group, owner in owners_of(values, objects).items():
        if group in GROUPS and f"{group}.{TARGET}" in typed:
            tuned = set(values[group])
        elif group == "agent" and group in typed and values[group][TARGET].startswith("herl."):
            tuned = set(keys_of(ActorCritic))
        else:
            continue
        for key in tuned - inspect.signature(owner).parameters.keys():
            if f"{group}.{key}" not in typed:
                values[group].pop(key, None)
    return completed(values, objects)


def completed(values: Values, objects: Mapping[str, Any]) -> Values:
    """The values, unchecked, with the default of every key that they lack."""
    defaults = {name: defaults_of(owner) for name, owner in owners_of(values, objects).items()}
    top = defaults.pop("")
    return top | values | {name: each | (values.get(name) or {}) for name, each in defaults.items()}


def _delete(tree: DictConfig, key: str, value: Any, objects: Mapping[str, Any]) -> None:
    """`~key`, or `~key=value`. The key's default then applies."""
    known, (section, _, name) = dict(leaves(completed(unresolved(tree), objects))), key.rpartition(".")
    require(any(is_under(each, key) for each in known), f"Unknown config key '{key}'. {suggest(key, known)}")
    require(value in (None, known.get(key)), f"Cannot delete {key}={value}, as {key} is {known.get(key)}.")
    if parent := OmegaConf.select(tree, section):
        parent.pop(name, None)


def finished(tree: DictConfig, objects: Mapping[str, Any], typed: frozenset[str]) -> Config:
    """The config that the tree gives once it is interpolated. Its `hydra` section serves only for that."""
    written = {key: value for key, value in unresolved(tree).items() if key != "hydra"}
    interpolated = {key for key, value in leaves(written) if "${" in str(value)}
    values = {str(key): tree[key] for key in written}
    for key, value in values.items():
        if OmegaConf.is_config(value):
            values[key] = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    config = Config(**checked(values, objects, interpolated), objects=objects, typed=typed)
    _refuse_conflicts(config)
    return config


def _refuse_conflicts(config: Config) -> None:
    """Refuse values that are valid one by one but not together, before any environment is built."""
    _check_dataset(config)
    limit = config.env.kwargs.get("max_episode_steps")
    if isinstance(limit, int | float) and not 0 < limit <= 1_000_000:
        raise InputError(f"env.kwargs.max_episode_steps must be between 1 and 1,000,000, not {limit}.")
    # Those of herl's parts that need no environment are built on trial, so that their own checks run.
    Perturbations(**dict(config.perturb))
    if not targets(dict(config.task)):
        TaskOverrides(**dict(config.task)).check()
    for group in GROUPS:
        values = getattr(config, group)
        is_herls = len(targets(values)) == 1 and values[TARGET].startswith("herl.")
        if is_herls and group == "agent":
            _check_memory(config)
        elif is_herls:
            config.build(values)


def _check_dataset(config: Config) -> None:
    if not config.dataset:
        advice = "total_updates is the budget of a run on a dataset. Give dataset=FILE, or set total_steps."
        require(config.total_updates is None, advice)
        return
    advice = "A run on a dataset takes no environment steps. Give total_updates instead of total_steps."
    require("total_steps" not in config.typed or "total_updates" in config.typed, advice)
    collecting = {"curriculum=none": config.curriculum, "ray.collectors=0": config.ray.collectors}
    collecting |= {f"demonstrations.{key}=null": value for key, value in config.demonstrations}
    fixes = " ".join(fix for fix, is_needed in collecting.items() if is_needed)
    require(not fixes, f"A run on a dataset learns from that alone, and collects nothing. Set {fixes}.")
    if config.env.id == NO_ENV and config.films.every:
        raise InputError("Videos need an environment. Give env.id, or set films.every=null.")


def _check_memory(config: Config) -> None:
    agent, batch_size = config.agent, config.learning.batch_size
    widths, networks = agent.get("hidden", (1,)), agent.get("critics", 1) + 1
    require(0 < len(widths) <= MOST_LAYERS, f"agent.hidden must have between 1 and {MOST_LAYERS} widths.")
    # A weight has a gradient, two moments of Adam and a target. An activation has a gradient.
    numbers = 5 * sum(a * b for a, b in pairwise(widths)) + 2 * batch_size * sum(widths)
    numbers += batch_size * networks * agent.get("quantiles", 1) ** 2
    needed, free = 4 * networks * numbers, machine.free_memory()
    if needed > free and config.device != "cuda":
        cause = f"An update needs over {needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} are free"
        raise InputError(f"{cause}. Lower learning.batch_size, agent.hidden or agent.critics.")
