"""From a run folder, or a `policy.pt`, to the policy and the environment that it was trained on."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from herl.agents.policy import Policy, load_policy
from herl.config.compose import to_plain
from herl.config.resolve import build
from herl.config.resume import saved_config
from herl.envs import Description, TaskOverrides, describe
from herl.errors import require
from herl.runs.folder import CONFIG_FILE


def open_run(path: str | Path, env_kwargs: dict[str, Any] | None = None) -> tuple[Policy, Description]:
    """`env_kwargs` go on top of the run's own. Among them, `max_episode_steps` sets the time limit."""
    path = Path(path).expanduser()
    policy = load_policy(path)
    spec, folder = policy.spec, path if path.is_dir() else path.parent
    config = to_plain(saved_config(folder)) if (folder / CONFIG_FILE).is_file() else None
    if config and config["env"]["id"] == spec.id:
        kwargs, task = config["env"]["kwargs"], build(config["task"])
    else:
        print(
            f"Warning: the policy's {CONFIG_FILE} is not beside it, so {spec.id} gets its default arguments.",
            file=sys.stderr,
        )
        kwargs, task = {}, {"max_episode_steps": spec.max_episode_steps}
    kwargs = kwargs | (env_kwargs or {})
    if "max_episode_steps" in kwargs:
        task["max_episode_steps"] = kwargs.pop("max_episode_steps")
    description = describe(spec.id, kwargs, TaskOverrides(**task))
    require(
        replace(description.spec, max_episode_steps=spec.max_episode_steps) == spec,
        f"With the arguments {kwargs}, {spec.id} has other observations or actions than the policy was "
        "trained on. Give the run's folder, and leave out arguments that change the spaces.",
    )
    return policy, description
