"""A trained policy with the environment that it was trained on, and its score there."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from herl.agents.policy import NetworkNeededError, Policy, load_policy
from herl.api.build_agent import make_agent
from herl.api.plan import describe_env, make_plan
from herl.api.train import configured
from herl.config.compose import env_kwargs, to_plain
from herl.config.objects import given_objects, giving
from herl.config.perturbations import is_perturbation
from herl.config.resolve import resolve
from herl.config.resume import saved_config
from herl.config.settings import Config
from herl.config.stored import announce_imports, blaming, read_config
from herl.core.seeds import episode_seeds
from herl.envs import Description
from herl.envs.perturbation.settings import Perturbations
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
    config, objects = _own_config(policy, is_used=env is None), {}
    if env is not None:
        with configured(env, [], {}, None) as given:
            objects = dict(given_objects.get())
        if given["env"]["id"] != policy.spec.id:
            config = given
        elif not isinstance(env, str):
            # An instance or a factory has its arguments already.
            config["env"]["kwargs"] = config["env"]["kwargs"] if isinstance(env, type) else {}
    arguments = [each for each in overrides if not is_perturbation(each)]
    kwargs = config["env"]["kwargs"] = config["env"]["kwargs"] | env_kwargs(arguments)
    if "max_episode_steps" in kwargs:
        config["task"]["max_episode_steps"] = kwargs.pop("max_episode_steps")
    with giving(objects):
        description = describe_env(config)
    spec = description.spec
    require(
        replace(spec, id=policy.spec.id, max_episode_steps=policy.spec.max_episode_steps) == policy.spec,
        f"With the arguments {kwargs}, {spec.id} has other observations or actions than the policy was "
        "trained on. Give the run's folder, and leave out arguments that change the spaces.",
    )
    return description


def _own_config(policy: Policy, is_used: bool) -> Config:
    """Its sections `env` and `task`. `is_used` says whether the environment is made from its id."""
    spec, file = policy.spec, policy.file
    if file and all(file.with_name(name).is_file() for name in (CONFIG_FILE, RECORD_FILE)):
        stored = read_config(file.parent)
        if stored["env"]["id"] == spec.id:
            warn_of_changed_versions(file.parent)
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
