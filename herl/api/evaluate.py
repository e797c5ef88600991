"""A trained policy with the environment that it was trained on, and its score there."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import gymnasium
import torch

from herl.agents.policy import POLICY_FILE, NetworkNeededError, Policy, load_policy
from herl.agents.policy.comparison import space_differences
from herl.api.own_network import load_with_own_network
from herl.api.train import OBJECTS_OF_RUN, configured
from herl.config.compose import overridden
from herl.config.consent import require_consent
from herl.config.objects import given_objects, giving, literal
from herl.config.overrides import is_set, key_of
from herl.config.perturbations import is_perturbation
from herl.config.resolve import build, leaves
from herl.config.settings import Config
from herl.config.stored import read_config
from herl.core.seeds import episode_seeds
from herl.core.spec import EnvSpec
from herl.envs import Description, TaskOverrides
from herl.envs.perturbation.settings import Perturbations
from herl.envs.recalling import recall
from herl.envs.registry import NO_ENV
from herl.errors import require
from herl.evaluation.rollout import Score
from herl.evaluation.summary import score_policy
from herl.runs.folder import CONFIG_FILE, RECORD_FILE, read_record, warn_of_changed_versions

CHANGING = ("max_episode_steps", "reward", "tolerance", "success_key", "fixed_goal")
"""The keys of `task` that change an episode, its return or its success."""


def evaluate(
    policy: Policy,
    description: Description,
    episodes: int,
    seed: int,
    workers: int,
    perturb: Perturbations,
    backend: str = "gymnasium",
) -> Score:
    for name, value, least in ("episodes", episodes, 1), ("seed", seed, 0), ("workers", workers, 0):
        is_whole = isinstance(value, Real) and value % 1 == 0
        require(
            is_whole and value >= least, f"{name} must be a whole number, at least {least}, not {value!r}."
        )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        seeds = episode_seeds(int(seed), "scoring", int(episodes))
        return score_policy(policy, description, seeds, int(workers), perturb, backend)
    finally:
        torch.set_num_threads(threads)


def open_policy(policy: Policy | str | Path) -> Policy:
    """The network of an agent from outside herl is built from its run's config."""
    if isinstance(policy, Policy):
        return policy
    require(isinstance(policy, str | Path), "Give a policy, such as result.policy, or the path of a run.")
    path = Path(policy).expanduser()
    try:
        return load_policy(path)
    except NetworkNeededError:
        return load_with_own_network(path / POLICY_FILE if path.is_dir() else path)


def open_env(policy: Policy, env: Any = None, overrides: Sequence[str] = ()) -> Description:
    """By default the policy's own environment, with its run's settings. Overrides of those go on top."""
    if named := [each for each in overrides if key_of(each) == "env.id"]:
        env = overridden({"env": {}}, named)["env"]["id"]
    config = own = _own_environment(policy, is_needed=env is None)
    objects = dict(OBJECTS_OF_RUN.get(policy, {}))
    if env is not None:
        with configured(env, [], {}, None) as given:
            objects |= given_objects.get()
        if given["env"]["id"] != policy.spec.id:
            config = given
        elif isinstance(env, gymnasium.Env):
            own["env"] = given["env"]
    with giving(objects):
        require_consent(own if config is own else {}, policy.file)
        config = _with_overrides(config, [each for each in overrides if not is_perturbation(each)])
        id, kwargs, task = config["env"]["id"], config["env"]["kwargs"], config["task"]
        settings = TaskOverrides(**build(task))
        description = recall(objects.get(id, id), kwargs, settings, policy.spec, own.get("found", {}))
    _require_same_spaces(description.spec, policy.spec)
    for finding in () if description.supports_direct else description.findings:
        print(f"Note: {finding}.", file=sys.stderr)
    changes = leaves({"env": {"kwargs": kwargs}, "task": {key: task[key] for key in CHANGING if task[key]}})
    return replace(description, changes=" ".join(f"{key}={literal(value, key)}" for key, value in changes))


def _with_overrides(config: Config, overrides: Sequence[str]) -> Config:
    """The sections `env` and `task`, read as for training."""
    for override in overrides:
        require(
            override.lstrip("+").startswith(("env.id=", "env.kwargs.", "task.")) and "=" in override,
            f"'{override}' does not describe the environment. Write env.kwargs.KEY=VALUE or task.KEY=VALUE.",
        )
    own = {"env": {key: config["env"][key] for key in ("id", "kwargs")}, "task": config["task"]}
    config = overridden(own, overrides)
    if "max_episode_steps" in config["env"]["kwargs"] and not is_set("task.max_episode_steps", overrides):
        config["task"]["max_episode_steps"] = None
    return config


def _require_same_spaces(here: EnvSpec, trained: EnvSpec) -> None:
    fix = (
        "Train with env.id beside the dataset, or save the bounds in it as action_low and action_high."
        if trained.id == NO_ENV
        else "Give the env.kwargs and task settings that it was trained with."
    )
    details = "".join(f": {each}" for each in space_differences(here, trained)[:1])
    require(
        replace(here, id=trained.id, max_episode_steps=trained.max_episode_steps) == trained,
        f"{here.id} has other observations or actions than the policy was trained on{details}. {fix}",
    )


def _own_environment(policy: Policy, is_needed: bool) -> Config:
    """As `remember` gave it. `is_needed` says that the caller has named no environment."""
    spec, file, own = policy.spec, policy.file, dict(policy.environment or {})
    if file and all(file.with_name(name).is_file() for name in (CONFIG_FILE, RECORD_FILE)):
        warn_of_changed_versions(file.parent)
        if "env" not in own and (stored := read_config(file.parent))["env"]["id"] == spec.id:
            is_live = read_record(file.parent).get("live_instance")
            own |= {"env": stored["env"], "task": stored["task"], "live": is_live}
    cause = (
        "was a live instance" if own.get("live") else "is not in this old file, and its run is not beside it"
    )
    require(
        not is_needed or ("env" in own and not own.get("live")),
        f"The policy's environment {cause}, so herl cannot build it again. Name one with "
        "herl.evaluate(policy, env=...) or env.id=NAME, and give the run's env.kwargs and task settings.",
    )
    hidden = [".".join(map(str, entry.path)) for entry in spec.entries if entry.training_only]
    # The structure serves only training, so its code is not imported.
    task = own.get("task", {"training_only": hidden or None}) | {"structure": None}
    return {"env": {"id": spec.id, "kwargs": {}}} | own | {"task": task}
