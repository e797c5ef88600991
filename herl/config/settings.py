"""The config's keys. Most sections are the keyword arguments of the part that they build."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from herl.agents import Actions, Inputs
from herl.envs import TaskOverrides
from herl.errors import require
from herl.evaluation.evaluator import Evaluator
from herl.replay import Relay
from herl.training.checkpoints import Checkpoints
from herl.training.exploration import Explorer
from herl.training.learner import Learner
from herl.training.logging.video import Films
from herl.training.ray.workers import RayPlayers

Config = dict[str, Any]


@dataclass
class RunSettings:
    """The top-level keys.

    Attributes:
        seed: Every random stream derives from it.
        total_steps: The budget in environment steps, summed over the parallel environments.
        stop_at_success: Stop once the stock environment confirms this rate. None: use the whole budget.
        run_dir: The output folder. None: a fresh one under `runs/`.
        resume: A run folder to continue.
        start_from: A run folder whose agent this run begins with. Its buffer and step count begin afresh.
        device: Where the networks learn. `auto` takes a GPU only for networks large enough to gain from it.
        cores: How many cores to keep busy. None: all that are available.
    """

    seed: int = 0
    total_steps: int = 200_000
    stop_at_success: float | None = 0.95
    run_dir: str | None = None
    resume: str | None = None
    start_from: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cores: int | None = None

    def __post_init__(self) -> None:
        require(self.seed >= 0, "seed must be 0 or more.")
        require(self.total_steps > 0, "total_steps must be at least 1.")
        require(self.cores is None or self.cores > 0, "cores must be at least 1, or null for all.")
        require(
            self.stop_at_success is None or 0 <= self.stop_at_success <= 1,
            "stop_at_success must be a rate between 0 and 1, or null to use the whole budget.",
        )


@dataclass
class EnvSettings:
    """Which environment is simulated, and how.

    Attributes:
        id: A Gymnasium id, with an optional `module:` prefix that is imported first.
        kwargs: Arguments for `gymnasium.make`.
        num_envs: Parallel copies.
        backend: `direct` steps MuJoCo itself, for Fetch and Hand. `auto` takes it where it can.
        workers: Threads (direct) or processes (gymnasium) that step them; 0 for none. None: by the cores.
        reduced_physics: Train on a faster, slightly inexact model (Fetch and Hand). Evaluation never uses it.
        end_on_drop: End a training episode, with the worst return, when the Shadow Hand drops its object.
        action_repeat: In training, hold each action of the Shadow Hand for so many steps, which make one row.
        strictness: Reward training as if distances to the goal were so many times as long.
        training_goals: A function (first states, random generator) -> goals for training episodes.
    """

    id: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    num_envs: int = 8
    backend: Literal["auto", "direct", "gymnasium"] = "auto"
    workers: int | None = None
    reduced_physics: bool = False
    end_on_drop: bool = False
    action_repeat: int = 1
    strictness: float = 1.0
    training_goals: Any = None

    def __post_init__(self) -> None:
        require(self.id, "env=custom needs the environment's id, such as env.id=my_package.envs:MyTask-v0.")
        require(1 <= self.strictness <= 10, "env.strictness must be between 1 and 10.")
        require(self.action_repeat > 0, "env.action_repeat must be at least 1.")
        require(self.num_envs > 0, "env.num_envs must be at least 1.")
        require(self.workers is None or self.workers >= 0, "env.workers must be 0 or more.")


@dataclass
class ReplaySettings:
    """The buffer, apart from its stages.

    Attributes:
        capacity: Rows kept.
        gamma: The discount. None: 1 - 1 / (the time limit), kept between 0.9 and 0.99.
        n_step: Length of multi-step returns.
        shaping: A further reward for each unit of distance by which a row came closer to its goal.
        symmetries: Names of the task's reflections, each applied to half of the rows.
        relay: Also learn, and explore with, the sub-goal of bringing the effector to a point.
        transform: A function (batch, first states, last states) -> batch that rewrites relabelled rows.
    """

    capacity: int = 1_000_000
    gamma: float | None = None
    n_step: int = 1
    shaping: float = 0.0
    symmetries: tuple[str, ...] = ()
    relay: bool = False
    transform: Any = None

    def __post_init__(self) -> None:
        require(self.gamma is None or 0 <= self.gamma < 1, "replay.gamma must be at least 0 and below 1.")


@dataclass
class DemonstrationSettings:
    """Recorded episodes that the buffer starts with, and that `agent.cloning` imitates.

    Attributes:
        path: A file from `herl record` or `herl.demonstrations.save_episodes`.
        minari: Or the id of a Minari dataset.
    """

    path: str | None = None
    minari: str | None = None


SECTIONS: dict[str, Callable[..., Any]] = {
    "env": EnvSettings,
    "task": TaskOverrides,
    "inputs": Inputs,
    "actions": Actions,
    "replay": ReplaySettings,
    "relay": Relay,
    "demonstrations": DemonstrationSettings,
    "exploration": Explorer,
    "learning": Learner,
    "evaluation": Evaluator,
    "checkpoints": Checkpoints,
    "films": Films,
    "ray": RayPlayers,
}
STAGES = ("agent", "goals", "selector", "sampler", "window", "second_goals", "actor_sampler")
"""Sections whose `_target_` names the class that they build."""
