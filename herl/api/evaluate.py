"""A trained policy with the environment that it was trained on, and its score there."""

import math
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import torch

from herl.agents import Policy
from herl.agents.policy.comparison import space_differences
from herl.agents.policy.file import POLICY_FILE, NetworkNeededError
from herl.api.arguments import compose_call
from herl.api.loading import load_policy
from herl.api.own_network import load_with_own_network
from herl.api.train import OBJECTS_OF_RUN
from herl.config import Values, as_text, is_under, leaves, read_config
from herl.config.consent import require_consent
from herl.config.merging import overridden
from herl.config.overrides import flattened, key_of, read_override
from herl.core import EnvSpec, episode_seeds, require, user_path, warn
from herl.envs import NO_ENV, Description, Perturbations, make_perturbed_env
from herl.envs.description import ANY_SUCCESS, SUCCESS_KEYS
from herl.envs.inspection.recalling import recall
from herl.evaluation.rollout import Score, score
from herl.runs.folder import CONFIG_FILE, RECORD_FILE, read_record, warn_of_changed_versions

CHANGING = ("max_episode_steps", "reward", "tolerance", "success_key", "fixed_goal")
"""The keys of `task` that change an episode, its return or its success."""


def scoring_seeds(episodes: int, seed: int, replay: Sequence[int] | None = None) -> list[int]:
    """The seeds to `replay`, or else that many which no run has seen."""
    if replay is not None:
        require(isinstance(replay, list | tuple) and replay, "replay must be a list of seeds, such as [7].")
        return [_whole("replay", each, 0) for each in replay]
    return episode_seeds(_whole("seed", seed, 0), "scoring", _whole("episodes", episodes, 1))


def _whole(name: str, value: Any, least: int) -> int:
    is_valid = isinstance(value, Real) and value % 1 == 0 and not value < least
    require(is_valid, f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def evaluate(
    policy: Policy,
    description: Description,
    seeds: list[int],
    workers: int,
    perturb: Perturbations,
    backend: str = "gymnasium",
) -> Score:
    torch.set_num_threads(1)
    workers = _whole("workers", workers, 0)
    # Only stock robots share a process. Another environment may not allow a second instance in one.
    shared = (4 if backend == "gymnasium" else 25) if description.supports_direct else 1
    count = 1 if description.single_instance else min(len(seeds), max(shared, workers))
    with closing(make_perturbed_env(description, count, perturb, backend=backend, workers=workers)) as envs:
        result = score(policy, envs, description.task, seeds)
    is_reported = result.ever_success.any() or any(f"info/{key}" in result.info for key in SUCCESS_KEYS)
    if description.success_key != ANY_SUCCESS or is_reported:
        return result
    unknown, outcomes = result.success * math.nan, [each._replace(kind="unknown") for each in result.outcomes]
    return replace(result, success=unknown, ever_success=unknown, outcomes=outcomes)


def open_policy(policy: Policy | str | Path) -> Policy:
    """Load a policy. If its network was written outside herl, that is built from its run's config."""
    if isinstance(policy, Policy):
        return policy
    require(isinstance(policy, str | Path), "Give a policy, such as result.policy, or the path of a run.")
    path = user_path(policy)
    try:
        return load_policy(path)
    except NetworkNeededError:
        return load_with_own_network(path / POLICY_FILE if path.is_dir() else path)


def open_env(policy: Policy, env: Any = None, overrides: Sequence[str] = ()) -> Description:
    """By default this is the policy's own environment, with its run's settings. The overrides go on top."""
    for override in overrides:
        require(
            is_under(key_of(override), "env.id", "env.kwargs", "arm", "task", "perturb") and "=" in override,
            f"'{override}' does not describe the environment. Give keys of env.kwargs, arm, task or perturb.",
        )
    settings = [read_override(each) for each in overrides if not is_perturbation(each)]
    typed, objects = flattened(settings), dict(OBJECTS_OF_RUN.get(policy, {}))
    env = typed.get("env.id", env)
    values = own = _own_environment(policy, is_needed=env is None)
    if env is not None:
        named = compose_call(env, [], {}, None)
        objects |= named.objects
        if named.env.id != policy.spec.id:  # Another environment gets none of the run's settings.
            values = named.to_dict()
        elif named.is_live:  # An instance has been built already, so it gets none of the run's env.kwargs.
            own["env"] = dict(named.env)
    if values is own:
        require_consent(own, policy.file, objects=objects)
    sections = {"env": {key: values["env"][key] for key in ("id", "kwargs")}, "task": values["task"]}
    config = overridden(sections, settings, objects)
    retyped = {key: value for key, value in config.arm if f"arm.{key}" in typed}
    config = config.updated({"env.kwargs": config.env_kwargs | retyped})
    if "max_episode_steps" in config.env.kwargs and not typed.get("task.max_episode_steps"):
        config = config.updated({"task.max_episode_steps": None})
    task, found = config.task_overrides(), own.get("found", {})
    description = recall(config.env_source, config.env.kwargs, task, policy.spec, found)
    _require_same_spaces(description.spec, policy.spec)
    for finding in () if description.supports_direct else description.findings:
        print(f"Note: {finding}.", file=sys.stderr)
    arm, tool = description.structure.arm, getattr(policy.parts.get("tool"), "tool", None)
    if arm and tool and not arm.chain.has_links_of(tool.arm.chain.frames):
        warn("the arm's file has other links than the policy was trained with, so its kinematics are off.")
    changed = {key: value for key, value in config.task if value and key in CHANGING}
    changes = leaves({"env.kwargs": config.env.kwargs, "task": changed})
    return replace(description, changes=" ".join(f"{key}={as_text(value)}" for key, value in changes))


def is_perturbation(override: str) -> bool:
    return is_under(key_of(override), "perturb")


def read_perturbations(overrides: Sequence[str]) -> Perturbations:
    """The `perturb` keys among the overrides, checked as for training."""
    settings = [read_override(each) for each in overrides if is_perturbation(each)]
    return overridden({"env": {"id": NO_ENV}}, settings, {}).perturbations


def _require_same_spaces(here: EnvSpec, trained: EnvSpec) -> None:
    fix = "Give the env.kwargs and task settings that it was trained with."
    if trained.id == NO_ENV:
        fix = "Train with env.id beside the dataset, or save the bounds in it as action_low and action_high."
    details = "".join(f": {each}" for each in space_differences(here, trained)[:1])
    require(
        replace(here, id=trained.id, max_episode_steps=trained.max_episode_steps) == trained
        or (trained.id == NO_ENV and not (details or here.is_discrete)),
        f"{here.id} has other observations or actions than the policy was trained on{details}. {fix}",
    )


def _own_environment(policy: Policy, is_needed: bool) -> Values:
    """What the policy's file, or else its run, says of its environment. `is_needed`: no other was named."""
    spec, file, own = policy.spec, policy.file, dict(policy.environment or {})
    if file and all(file.with_name(name).is_file() for name in (CONFIG_FILE, RECORD_FILE)):
        warn_of_changed_versions(file.parent)
        if "env" not in own and (stored := read_config(file.parent))["env"]["id"] == spec.id:
            is_live = read_record(file.parent).get("live_instance")
            own |= {"env": stored["env"], "task": stored["task"], "live": is_live}
    cause = "was a live instance" if own.get("live") else "is not in this old file or a run beside it"
    require(
        not is_needed or ("env" in own and not own.get("live")),
        f"The policy's environment {cause}, so herl cannot build it again. Name one with "
        "herl.evaluate(policy, env=...) or env.id=NAME, and give the run's env.kwargs and task settings.",
    )
    hidden = [".".join(map(str, entry.path)) for entry in spec.entries if entry.training_only]
    # The structure serves only training, so its code is not imported.
    task = own.get("task", {"training_only": hidden or None}) | {"structure": None}
    return {"env": {"id": spec.id, "kwargs": {}}} | own | {"task": task}
