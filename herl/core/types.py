"""The values that pass between herl's parts.

Shapes use N environments, T steps, B transitions, and O, G and A for the sizes of an observation, a goal and
an action. A task without goals has G = 0. Actions lie in [-1, 1] until they reach the environment.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray

if TYPE_CHECKING:
    from herl.core.spec import EnvSpec

Array = NDArray[Any]
Extras = Mapping[str, Array]
StateDict = dict[str, Any]
"""Nested dicts and lists of arrays, numbers, strings and None: what can be stored without pickle."""
HIDDEN = "memory"
"""The extras column that stores a recurrent agent's hidden state."""


class State(NamedTuple):
    """What an agent acts on. The fields share their leading axes."""

    observation: Any
    """[..., O], including the pixels of any images. A `ReplayBuffer` also takes other shapes, or a dict."""
    achieved_goal: Array
    """[..., G]"""
    desired_goal: Array
    """[..., G]"""


@dataclass(frozen=True)
class Step:
    """The outcome of one action in each of N environments."""

    reached: State
    """Where the action led, even if the episode ended there."""
    start: State
    """Where the next action is taken: `reached`, or the first state of a new episode."""
    reward: Array
    """[N]"""
    terminated: Array
    """[N] bool: the task ended, by success or by a crash."""
    truncated: Array
    """[N] bool: time ran out."""
    success: Array
    """[N] 1.0 or 0.0, or NaN where the environment does not say."""
    extras: Extras = field(default_factory=dict)
    """[N, ...] each: further columns to store, such as the `info` fields that the reward needs."""
    info: Mapping[str, Array] = field(default_factory=dict)
    """[N] floats each: the scalar fields of `info`, NaN where one is missing. They are logged, not stored."""
    discarded: Array | None = None
    """[N] bool: the simulation diverged, so this is no transition. Its episode is truncated before it."""
    stranded: Array | None = None
    """[N] bool: the environment truncated the episode before its time limit, as when a drone strays."""


@dataclass(frozen=True)
class Episode:
    """T transitions and their T + 1 states. Transition t is (state t, action t, state t + 1)."""

    states: State
    """[T + 1, ...]"""
    action: Array
    """[T, ...]"""
    reward: Array
    """[T]"""
    terminated: bool = False
    """Whether the task ended at the last step. A time limit does not count."""
    extras: Extras = field(default_factory=dict)
    """[T, ...] each"""
    stranded: bool = False
    """Whether the environment truncated it before its time limit. Files of episodes do not keep this."""


@dataclass(frozen=True)
class Batch:
    """Relabelled transitions, whose learning target is `reward + discount * value(next_state)`.

    The leading axes are [B], or [K, B] for a block of K batches. Sequences add a time axis: [K, B, L].
    """

    ids: Array
    """Transition ids for priority updates. A sequence has one."""
    state: State
    """Its `desired_goal` is the relabelled goal."""
    action: Array
    reward: Array
    """The discounted sum over the m steps that lead to `next_state`."""
    discount: Array
    """gamma^m, or 0 where the task ended."""
    weight: Array
    """Importance weight. In a sequence it is 0 on padding and burn-in."""
    next_state: State
    subgoal: Array | None = None
    """bool: the transition's goal belongs to a subtask and not to the task. None without a subtask."""
    second: "Batch | None" = None
    """The same transitions under an independently drawn goal, for the critic alone."""
    extras: Extras = field(default_factory=dict)


class GoalTask(Protocol):
    """How a task scores goals, with no live environment behind it."""

    @property
    def reward_range(self) -> tuple[float, float] | None:
        """The least and the greatest reward of one step, if they are known."""

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] rewards for reaching `achieved` [B, G] while `goal` [B, G] was wanted."""

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] bool: whether this pair of goals ends the episode. A crash is independent of the goals."""

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        """Map goals [..., G] to points [..., E] whose Euclidean distance is the distance between goals."""


class VectorEnv(Protocol):
    """N environments that step together and begin a new episode in the step that ends one.

    A step is split in two so that the caller can learn while the simulators run.
    """

    spec: "EnvSpec"
    num_envs: int
    steps_per_action: int
    """The number of environment steps for which each action is repeated."""

    def reset(self, seeds: Sequence[int]) -> State:
        """Start an episode in each environment, as the stock `reset(seed=...)` would."""

    def send(self, actions: Array) -> None:
        """Begin a step with actions [N, A] in [-1, 1]."""

    def receive(self) -> Step:
        """Wait for the step that `send` began. The arrays are the caller's to keep."""

    def state_dict(self) -> StateDict | None:
        """All that is needed to continue mid-episode, or None if the simulator cannot give it."""

    def load_state_dict(self, state: StateDict) -> None: ...

    def close(self) -> None: ...


class Stateful(Protocol):
    """A part of a run that is saved in its checkpoints."""

    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, state: StateDict) -> None: ...


class SavesAttributes:
    """A `Stateful` part whose state is the attributes that `saved` names."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> StateDict:
        return {name: getattr(self, name) for name in self.saved}

    def load_state_dict(self, state: StateDict) -> None:
        for name in self.saved:
            setattr(self, name, state[name])
