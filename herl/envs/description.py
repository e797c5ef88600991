"""What is known of an environment, and what a user may say about it."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np

from herl.core import EnvSpec, GoalTask, require
from herl.core.ranges import Steps
from herl.envs.registry import NO_ENV, Blueprint
from herl.structure import TaskStructure

if TYPE_CHECKING:
    # Importing it would load MuJoCo for every environment, and in every worker process.
    from herl.envs.direct_backend import Robot

IF_SIMULATED = "If it is a simulation, set task.simulated=true."
SUCCESS_KEYS = ("is_success", "success")
ANY_SUCCESS = "*"
"""The `success_key` that stands for whichever of `SUCCESS_KEYS` a step's `info` has."""
GOAL_MOVE = "goal_move"
"""The extras column [N, 2, G] with the goal before and after each step, if `step` scores the moved goal."""


def reports_success(info: Mapping[str, Any], key: str) -> bool:
    """Whether a step's `info` reports success under this key. A fraction of 1, or NaN, is no success."""
    keys = SUCCESS_KEYS if key == ANY_SUCCESS else (key,)
    value = np.asarray(next((info[each] for each in keys if each in info), False))
    return bool((value >= 1 if value.dtype.kind == "f" else value).all())


def task_number(task: Any) -> int:
    """The value of the extras column `task`. A name is hashed, so that all processes agree on its number."""
    return int(task) if isinstance(task, int | np.integer) else zlib.crc32(str(task).encode())


class Verdict(NamedTuple):
    """One finding about an environment."""

    level: str
    """"ok", "warning" (training may be slow or hard to judge) or "fault" (it would learn wrong things)."""
    text: str
    """What was found and, for a warning or a fault, the fix."""

    def __str__(self) -> str:
        return self.text if self.level == "ok" else f"{self.level}: {self.text}"


@dataclass
class TaskOverrides:
    """Facts about a task that the user gives. Where one is None, herl finds it out or does without it."""

    max_episode_steps: Steps | None = None
    """The time limit."""
    batched_reward: bool | None = None
    """Whether `compute_reward` gives the right values for a batch of goals."""
    info_keys: list[str] | None = None
    """The fields of `info` that `compute_reward` and `compute_terminated` read."""
    reward_range: tuple[float, float] | None = None
    """The least and the greatest reward of one step."""
    ends_on_success: bool | None = None
    """Whether reaching the goal ends the episode."""
    success_key: str | None = None
    """The field of `info` that reports success."""
    observation_holds_achieved_goal: bool | None = None
    """Whether the observation contains the achieved goal. If not, the policy gets it as a further input."""
    goal_leaks: list[int] | None = None
    """Indices of the flat observation that give away the desired goal, and are set to 0. [] keeps all."""
    task_key: str | None = None
    """The field of `info` that names the episode's task or layout. It is stored as the column `task`."""
    training_only: list[str] | None = None
    """Keys of the observation that only training may read. By default, `metadata["training_only"]`."""

    simulated: bool | None = None
    """True says that this is no real robot, so that random actions may use their whole range."""
    joint_targets: list[int] | None = None
    """If actions are joint targets, the joints' indices in the flat observation. If they are not, []."""
    effector: list[int] | None = None
    """Where the flat observation holds the effector's position, in the coordinates of the goal."""
    structure: Any = None
    """A `herl.structure.TaskStructure`, with the effector and symmetries."""
    goal_embedding: Any = None
    """A function from goals [..., G] to points [..., E] whose Euclidean distance is that between goals."""

    achieved_goal_indices: list[int] | None = None
    """Where a plain Box observation holds the achieved goal."""
    state_to_goal: Any = None
    """A function from one plain Box observation to its achieved goal [G], instead of the indices."""
    desired_goal_indices: list[int] | None = None
    """Where a plain Box observation holds the desired goal."""
    fixed_goal: list[float] | None = None
    """The desired goal of a plain Box environment whose observation holds none."""
    goal_in_info: bool | None = None
    """Whether to look for the desired goal in the `info` of `reset`, if the observation holds none."""
    reward: Any = None
    """A function (achieved goal, desired goal, info) -> reward that replaces the environment's reward."""
    tolerance: float | None = None
    """The distance from the goal that counts as success. Without `reward`, it sets a reward of -1 or 0."""

    def check(self) -> None:
        """Refuse values that no environment could have."""
        for name in ("max_episode_steps", "tolerance"):
            value = getattr(self, name)
            require(value is None or value > 0, f"task.{name} must be positive, not {value}.")
        limit = self.max_episode_steps
        require(limit is None or limit == int(limit), f"task.max_episode_steps must be whole, not {limit}.")
        for name in ("goal_embedding", "state_to_goal", "reward"):
            value, advice = getattr(self, name), "In a config: {_target_: my_module.name, _partial_: true}"
            require(value is None or callable(value), f"task.{name} must be a function. {advice}")
        bounds = self.reward_range or (0, 1)
        require(len(bounds) == 2 and bounds[0] < bounds[1], "task.reward_range must be [least, greatest].")


@dataclass(frozen=True)
class Description:
    """What the trainer and the back ends need to know of an environment."""

    spec: EnvSpec
    blueprint: Blueprint
    """`blueprint.make()` builds another instance, or returns the live one."""
    task: GoalTask | None = None
    """None if there are no goals."""
    structure: TaskStructure = field(default_factory=TaskStructure)
    ends_on_success: bool = False
    ends_early: bool = False
    """Whether an episode was seen to end before the time limit."""
    has_time_limit: bool = True
    """If not, `spec.max_episode_steps` is an estimate. Only `blueprint.max_episode_steps` ends episodes."""
    observation_holds_achieved_goal: bool = True
    success_key: str | None = None
    tolerance: float | None = None
    """The distance between embedded goals that counts as success, if it is known."""
    goal_noise: float = 0.0
    """The standard deviation of the sensor noise in each coordinate of the achieved goal, if any was seen."""
    has_bonus: bool = False
    """Whether `step` was seen to add something to `compute_reward`."""
    one_per_process: bool = False
    """Whether two instances cannot share a process."""
    is_quick: bool = False
    """Whether a step took less time in probing than a small network's update takes."""
    may_be_real: bool = False
    """Whether it could be a real robot, which gets only gentle random actions and no perturbed ones."""
    auto_reset: bool = True
    """If not, a Gymnasium environment whose episode has ended is left alone until the next `reset`."""
    goal_key: str | None = None
    """The field of `info` that holds the desired goal, if the observation does not."""
    reward_radius: float | None = None
    """If herl supplies the reward for a goal in `info`, the measured distance within which it is 0."""
    changes: str = ""
    """The settings, as they would be typed, by which a scored environment differs from the stock one."""
    columns: Mapping[str, tuple[str, tuple[int, ...], str]] = field(default_factory=dict)
    """The extras to store: each column's key in `info`, its shape and its dtype."""
    interface: Mapping[str, Any] = field(default_factory=dict)
    """Plain values for logs and the exported file: the names of the numbers of the "observation" and the
    "action", and for an arm what the runner needs to know."""
    make_robot: Callable[[int, bool], "Robot"] | None = field(default=None, repr=False)
    """Builds the direct back end's robot from the number of environments and `reduced_physics`."""
    verdicts: tuple[Verdict, ...] = ()
    """What was found out about the environment."""
    template: gymnasium.Env | None = field(default=None, repr=False)
    """An unused Fetch or Hand environment, which the back ends clone instead of compiling its model again."""

    @property
    def has_simulator(self) -> bool:
        """False if the description was made from a dataset alone."""
        return self.spec.id != NO_ENV

    @property
    def supports_direct(self) -> bool:
        return self.make_robot is not None

    @property
    def goals_are_points(self) -> bool:
        """Whether there are goals, and their distance is the Euclidean one between their own numbers."""
        if any(entry.is_image for entry in self.spec.achieved_entries):
            return False
        goals = np.eye(self.spec.goal_size)
        return self.task is not None and np.array_equal(self.task.embed(goals), goals)

    @property
    def single_instance(self) -> bool:
        """Whether the user gave a live instance, which is then the only one that herl uses."""
        return isinstance(self.blueprint.source, gymnasium.Env)

    @property
    def findings(self) -> tuple[str, ...]:
        """The verdicts as lines to print. A warning or a fault begins with "warning: " or "fault: "."""
        return tuple(map(str, self.verdicts))

    def with_verdict(self, text: str, level: str = "ok") -> "Description":
        return replace(self, verdicts=(*self.verdicts, Verdict(level, text)))
