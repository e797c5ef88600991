"""A trained policy with the environment that it was trained on, and its score there."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import torch

from herl.agents.policy import NetworkNeededError, Policy, load_policy
from herl.agents.policy.comparison import space_differences
from herl.api.build_agent import make_agent
from herl.api.plan import describe_env, make_plan
from herl.api.train import OBJECTS_OF_RUN, configured, warn_of_missing_instance
from herl.config.compose import overridden, to_plain
from herl.config.objects import given_objects, giving
from herl.config.overrides import key_of
from herl.config.perturbations import is_perturbation
from herl.config.resolve import resolve
from herl.config.resume import saved_config
from herl.config.settings import Config
from herl.config.stored import announce_imports, blaming, read_config
from herl.core.seeds import episode_seeds
from herl.core.spec import EnvSpec
from herl.envs import Description
from herl.envs.perturbation.settings import Perturbations
from herl.envs.registry import NO_ENV
from herl.errors import require
from herl.evaluation.rollout import Score
from herl.evaluation.summary import score_on_stock
from herl.runs.folder import CONFIG_FILE, RECORD_FILE, printable, warn_of_changed_versions


def evaluate(
    policy: Policy,
    description: Description,
    episodes: int,
    seed: int,
    workers: int,
    perturb: Perturbations,
    backend: str = "gymnasium",
) -> Score:
    require(isinstance(episodes, int) and episodes > 0, "Ask for at least 1 episode.")
    require(isinstance(seed, int) and seed >= 0, "The seed must be a whole number, 0 or more.")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        seeds = episode_seeds(seed, "scoring", episodes)
        return score_on_stock(policy, description, seeds, workers, perturb, backend)
    finally:
        torch.set_num_threads(threads)
        policy.reset()


def open_policy(policy: Policy | str | Path) -> Policy:
    """The network of an agent from outside herl is built from its run's config."""
    if isinstance(policy, Policy):
        return policy
    require(isinstance(policy, str | Path), "Give a policy, such as result.policy, or the path of a run.")
    path = Path(policy).expanduser()
    try:
        return load_policy(path)
    except NetworkNeededError:
        folder = path if path.is_dir() else path.parent
        saved = saved_config(folder)
        with blaming(folder):
            config = resolve(to_plain(saved))
        return load_policy(path, make_agent(make_plan(config | {"device": "cpu"})).deployed)


def open_env(policy: Policy, env: Any = None, overrides: Sequence[str] = ()) -> Description:
    """By default the policy's own environment, with its run's settings. Overrides of those go on top."""
    config, objects = _own_config(policy, is_used=env is None), dict(OBJECTS_OF_RUN.get(policy, {}))
    if env is not None:
        with configured(env, [], {}, None) as given:
            objects |= given_objects.get()
        if given["env"]["id"] != policy.spec.id:
            config = given
        elif isinstance(env, gymnasium.Env):
            config["env"]["kwargs"] = {}
    config = _with_overrides(config, [each for each in overrides if not is_perturbation(each)])
    with giving(objects):
        description = describe_env(config)
    _require_same_spaces(description.spec, policy.spec)
    return description


def _with_overrides(config: Config, overrides: Sequence[str]) -> Config:
    """The sections `env` and `task`, read as for training."""
    for override in overrides:
        require(
            override.lstrip("+").startswith(("env.kwargs.", "task.")) and "=" in override,
            f"'{override}' does not describe the environment. Write env.kwargs.KEY=VALUE or task.KEY=VALUE.",
        )
    own = {"env": {key: config["env"][key] for key in ("id", "kwargs")}, "task": config["task"]}
    config = overridden(own, overrides)
    if "max_episode_steps" in config["env"]["kwargs"] and "task.max_episode_steps" not in map(
        key_of, overrides
    ):
        config["task"]["max_episode_steps"] = None
    return config


def _require_same_spaces(here: EnvSpec, trained: EnvSpec) -> None:
    fix = (
        "Train with env.id beside the dataset, or save the bounds in it as action_low and action_high."
        if trained.id == NO_ENV
        else "Give the run's folder, and leave out arguments that change the spaces."
    )
    details = "".join(f": {each}" for each in space_differences(here, trained)[:1])
    require(
        replace(here, id=trained.id, max_episode_steps=trained.max_episode_steps) == trained,
        f"{here.id} has other observations or actions than the policy was trained on{details}. {fix}",
    )


def _own_config(policy: Policy, is_used: bool) -> Config:
    """Its sections `env` and `task`. `is_used` says whether the environment is made from its id."""
    spec, file = policy.spec, policy.file
    if file and all(file.with_name(name).is_file() for name in (CONFIG_FILE, RECORD_FILE)):
        stored = read_config(file.parent)
        if stored["env"]["id"] == spec.id:
            warn_of_changed_versions(file.parent)
            if is_used:
                warn_of_missing_instance(file.parent)
            env = {key: value for key, value in stored["env"].items() if key in ("id", "kwargs")}
            with blaming(file.parent):
                config = resolve({"env": env, "task": stored["task"]})
            built = {"env": {"id": spec.id} if is_used else {}, "task": config["task"]}
            announce_imports(built, file.with_name(CONFIG_FILE))
            return config
    config = {"env": {"id": spec.id, "kwargs": {}}, "task": {"max_episode_steps": spec.max_episode_steps}}
    if spec.has_training_only:
        entries = [entry for entry in spec.entries if entry.training_only]
        config["task"]["training_only"] = [".".join(map(str, entry.path)) for entry in entries]
    if is_used:
        print(
            f"Warning: the {CONFIG_FILE} and {RECORD_FILE} of the policy's run are not beside it, so "
            f"{printable(spec.id)} gets its default arguments.",
            file=sys.stderr,
        )
        announce_imports(config, file or "The policy")
    return config
