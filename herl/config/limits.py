"""The ranges of a config's numbers, checked before anything is built so that a refusal comes at once."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from herl.config.resolve import TARGET, build, builds_something, leaves, locate, options
from herl.config.settings import BORROWED_GROUPS, STAGES, Config
from herl.core import machine
from herl.envs import TaskOverrides
from herl.errors import InputError, require
from herl.replay import Relay

MOST_JOBS = 10_000
MOST_LAYERS = 256
GREATEST = 10**18
"""For every number that has no limit of its own."""
MOST = {
    "seed": 2**128,
    "cores": 4096,
    "waypoints": 4096,
    "env.num_envs": 16_384,
    "env.workers": 1024,
    "env.action_repeat": 1000,
    "task.max_episode_steps": 1_000_000,
    "env.kwargs.max_episode_steps": 1_000_000,
    "replay.n_step": 1000,
    "learning.batch_size": 262_144,
    "learning.updates_per_step": 1000,
    "evaluation.episodes": 100_000,
    "evaluation.final_episodes": 100_000,
    "films.episodes": 1000,
    "ray.collectors": 10_000,
    "agent.hidden": 16_384,
    "agent.critics": 1000,
    "agent.quantiles": 1000,
    "agent.memory": 16_384,
    "agent.sequence_length": 10_000,
    "actions.relative": 2,
    "images.features": 16_384,
    "images.shift": 64,
    "goals.pool_size": 100_000_000,
    "selector.ratio": 100,
    "selector.group_size": 4096,
    "selector.trials": 1000,
    "sampler.horizon": 1_000_000,
    "sampler.rows": 1_000_000,
    "window.horizon": 1_000_000,
    "window.period": 1_000_000,
    **dict.fromkeys(("agent.tau", "agent.averaging", "actions.scale"), 1),
}
UNBOUNDED = (
    *("inputs.clip", "agent.smoothing_clip", "checkpoints.every_seconds"),
    *("sampler.max_travel", "sampler.threshold", "selector.bandwidth"),
)
POSITIVE = (
    *("total_steps", "total_updates", "cores", "env.action_repeat", "env.num_envs", "films.every"),
    *("films.episodes", "exploration.relay_updates", "learning.batch_size", "learning.updates_per_step"),
    *("agent.hidden", "agent.critics", "agent.quantiles", "agent.memory", "agent.policy_delay"),
    *("agent.learning_rate", "agent.tau", "agent.averaging", "agent.temperature", "agent.sequence_length"),
    *("inputs.clip", "inputs.min_deviation", "inputs.direction_scale", "actions.relative"),
    *("inputs.detail_weight", "agent.expectile", "replay.capacity", "replay.n_step", "actions.scale"),
    "replay.reward_scale",
)
SIGNED = ("agent.target_entropy", "task.", "env.kwargs.")
"""No other number may be negative."""


def check_limits(config: Config) -> None:
    """Raise for a value out of range. The arguments of users' own classes are theirs to judge."""
    require(not (config["stop_at_success"] or 0) > 1, "stop_at_success must be between 0 and 1, or null.")
    own = {
        name: section
        for name, section in config.items()
        if name not in STAGES or (section and section[TARGET].startswith("herl."))
    }
    for key, value in leaves(own):
        for number in value if isinstance(value, list | tuple) else [value]:
            if type(number) in (int, float) and (key in MOST or not key.startswith("env.kwargs.")):
                _check_number(key, number)
    plain = {name: section for name, section in own.items() if not builds_something(_arguments(section))}
    if "agent" in plain:
        _check_agent(plain["agent"], config["learning"]["batch_size"], config["device"])
    for name in plain.keys() & set(STAGES) - {"agent"}:
        with _blaming(name, plain[name], locate(plain[name][TARGET], name)):
            build(plain[name])
    with _blaming("relay", config["relay"], Relay):
        Relay((0,), **config["relay"])
    if "task" in plain:
        TaskOverrides(**config["task"]).check()


def _arguments(section: Any) -> Any:
    return (
        {key: value for key, value in section.items() if key != TARGET}
        if isinstance(section, dict)
        else section
    )


def _check_number(key: str, number: float) -> None:
    section, dot, name = key.partition(".")
    listed = BORROWED_GROUPS.get(section, section) + dot + name
    most = math.inf if listed in UNBOUNDED else MOST.get(listed, GREATEST)
    require(number == number, f"{key} must be a number, not {number}.")
    require(number <= most, f"{key} must be at most {most:,}, not {number}.")
    least = "at least 1" if isinstance(number, int) else "above 0"
    require(number > 0 or listed not in POSITIVE, f"{key} must be {least}, not {number}.")
    require(number >= 0 or listed.startswith(SIGNED), f"{key} must be 0 or more, not {number}.")
    require(number >= -GREATEST, f"{key} must be at least {-GREATEST:,}, not {number}.")


def _check_agent(agent: Config, batch_size: int, device: str) -> None:
    for lesser, greater in {"dropped": "quantiles", "burn_in": "sequence_length"}.items():
        if lesser in agent:
            require(agent[lesser] < agent[greater], f"agent.{lesser} must be below agent.{greater}.")
    widths, networks = agent.get("hidden", (1,)), agent.get("critics", 1) + 1
    require(0 < len(widths) <= MOST_LAYERS, f"agent.hidden must have between 1 and {MOST_LAYERS} widths.")
    # A weight has a gradient, two moments of Adam and a target. An activation has a gradient.
    numbers = 5 * sum(a * b for a, b in pairwise(widths)) + 2 * batch_size * sum(widths)
    numbers += batch_size * networks * agent.get("quantiles", 1) ** 2
    needed, free = 4 * networks * numbers, machine.free_memory()
    require(
        needed < free or device == "cuda",
        f"An update needs over {needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB are free. "
        "Lower learning.batch_size, agent.hidden or agent.critics.",
    )


@contextmanager
def _blaming(name: str, values: Config, target: Callable[..., Any]) -> Iterator[None]:
    """A part does not know its section, so its refusal gets the keys that differ from their defaults."""
    try:
        yield
    except InputError as error:
        changed = [
            f"{name}.{key}={values[key]}" for key, each in options(target).items() if values[key] != each
        ]
        raise InputError(f"{' '.join(changed) or name}: {error}") from None
