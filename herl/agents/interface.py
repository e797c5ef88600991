"""The interface between an agent and the training loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

from herl.core import Array, Batch, State


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What an agent needs and supports. An option that it does not support is refused at start-up."""

    hidden_size: int = 0
    """The size of its hidden state, which is stored with each transition."""
    sequence: tuple[int, int] | None = None
    """The length and burn-in of the sequences that it learns from, if not from single transitions."""
    transitions_per_draw: int = 1
    """How many of the `learning.batch_size` transitions each sampled sequence counts as."""
    discrete: bool = False
    """Whether it takes discrete actions, and not continuous ones. It then gives a score for each choice."""
    images: bool = False
    """Whether it learns from states that hold images, for instance by training the encoders in `inputs`."""
    stochastic: bool = False
    """Whether it explores by itself, so that no noise is added to its actions."""
    imitates: bool = False
    """Whether `update` needs `demonstrations=`, a block of demonstrated transitions."""
    actor_batches: bool = False
    """Whether `update` takes `actor_block=`, a block that was sampled for the actor alone."""
    second_goals: bool = False
    """Whether it learns from `Batch.second`."""
    subgoals: bool = False
    """Whether it tells subgoals from the task's goals, by `Batch.subgoal` and a third argument of `act`."""


class Agent(Protocol):
    """A learning algorithm. Any class with these members trains. `BaseAgent` provides most of them.

    Its constructor is given those of `spec`, `inputs`, `actions`, `action_size`, `value_range`, `seed` and
    `device` that it names. Its other arguments are config keys under `agent`.
    """

    @property
    def traits(self) -> Traits: ...

    @property
    def deployed(self) -> nn.Module:
        """The deterministic policy that is evaluated and saved. Training must keep it up to date in place.

        It maps (observation, achieved goal, desired goal, hidden state), [B, ...] each, to actions [B, A] in
        [-1, 1] and the next hidden state.
        """

    def act(self, state: State, hidden: Array, /) -> tuple[Array, Array]:
        """Actions [N, A] in [-1, 1] to explore with, and the next hidden state [N, hidden_size]."""

    def observe(self, batch: Batch, /) -> None:
        """Refresh any normalizer from a batch of uniformly sampled transitions."""

    def update(self, block: Batch, /) -> tuple[Mapping[str, Tensor], Tensor]:
        """Make one update for each of the K batches of a block. Returns metrics and |TD errors| [K, B]."""

    def reseed(self, seed: int, /) -> None:
        """Restart the agent's random stream, after it has taken over another agent's state."""

    def state_dict(self) -> dict[str, Any]:
        """Nested dicts and lists of tensors, arrays and plain values."""

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...
