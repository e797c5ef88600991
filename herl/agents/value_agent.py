"""What all agents that learn values share: their settings, their batches and their saved state."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from herl.agents.compiled import CompiledUpdate
from herl.agents.interface import Traits
from herl.agents.nn.features import Inputs
from herl.agents.nn.image_inputs import ImageInputs
from herl.agents.policy import PolicyNetwork
from herl.core.types import Array, Batch, State, StateDict
from herl.errors import require


class Rows(NamedTuple):
    """One batch of transitions as the networks see it: normalized features of the state and its goal."""

    inputs: Tensor
    """[B, I]"""
    action: Tensor
    """[B, A]"""
    reward: Tensor
    """[B]"""
    discount: Tensor
    """[B]"""
    weight: Tensor
    """[B]"""
    next_inputs: Tensor
    """[B, I]"""


@dataclass(kw_only=True, eq=False)
class ValueAgent(ABC):
    """The base of `ActorCritic` and `DQN`.

    Attributes:
        value_range: The least and the greatest possible return, if known.
        hidden: Widths of each network's hidden layers.
        tau: The rate of the target network's Polyak update.
        averaging: The deployed policy is an exponential moving average of the trained one with this rate,
            which smooths out the noise of single updates. 1 deploys the trained one itself.
        clip_targets: Keep bootstrapped values inside `value_range`.
        compiled: Run updates as machine code, where `herl.agents.compiled` has a twin of the algorithm.
    """

    inputs: Inputs | ImageInputs
    action_size: int
    value_range: tuple[float, float] | None
    seed: int
    device: str

    hidden: tuple[int, ...] = (128, 128, 128)
    layer_norm: bool = True
    learning_rate: float = 1e-3
    tau: float = 0.05
    averaging: float = 0.01
    clip_targets: bool = True
    compiled: bool = True

    def __post_init__(self) -> None:
        require(self.hidden and min(self.hidden) > 0, "agent.hidden needs widths above 0, such as [128,128].")
        require(self.learning_rate > 0, "agent.learning_rate must be above 0.")
        require(0 < self.tau <= 1, "agent.tau must be above 0 and at most 1.")
        require(0 < self.averaging <= 1, "agent.averaging must be above 0 and at most 1.")
        self.generator = torch.Generator(self.device).manual_seed(self.seed + 1)
        self._compiled_update = CompiledUpdate()
        self.updates = 0
        self.metrics: dict[str, Tensor] = {}
        """Values from the latest update, left unreduced on the device until somebody logs them."""

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    def averaging_rate(self, updates: float) -> float:
        """Early on the average spans the latest tenth of the updates, so it does not lag a quick learner."""
        return max(self.averaging, min(1, 10 / updates))

    def bounded(self, value: Tensor, margin: Tensor | float = 0.0) -> Tensor:
        """The value clipped to the possible returns, widened on both sides by `margin`."""
        if not (self.clip_targets and self.value_range):
            return value
        return value.clamp(self.value_range[0] - margin, self.value_range[1] + margin)  # type: ignore[arg-type]

    def batches(self, block: Batch) -> Iterator[Rows]:
        """Move a whole block to the device and normalize it at once, then hand out its batches."""
        if isinstance(self.inputs, ImageInputs):
            return self._encoded_batches(block, self.inputs)
        columns = (
            self.inputs(*self._tensors(block.state, block.subgoal)),
            *map(self._tensor, (block.action, block.reward, block.discount, block.weight)),
            self.inputs(*self._tensors(block.next_state, block.subgoal)),
        )
        return map(Rows._make, zip(*(column.unbind() for column in columns), strict=True))

    def _encoded_batches(self, block: Batch, inputs: ImageInputs) -> Iterator[Rows]:
        """Images are shifted and encoded batch by batch, since each update changes the encoder."""
        columns = [self._tensor(each) for each in (block.action, block.reward, block.discount, block.weight)]
        states, next_states = (self._tensors(each, block.subgoal) for each in (block.state, block.next_state))
        for index, (action, reward, discount, weight) in enumerate(zip(*columns, strict=True)):
            with torch.no_grad():
                after = inputs(*(part[index] for part in next_states), shifts=self.generator)
            before = inputs(*(part[index] for part in states), shifts=self.generator)
            yield Rows(before, action, reward, discount, weight, after)

    def observe(self, batch: Batch) -> None:
        """Refresh the normalizer from these transitions."""
        self.inputs.observe_states(*self._tensors(batch.state, batch.subgoal))

    def reseed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.asarray(array, np.float32)).to(self.device, non_blocking=True)

    def _tensors(self, state: State, subgoal: Array | None) -> list[Tensor]:
        return [self._tensor(array) for array in (*state, subgoal) if array is not None]

    @abstractmethod
    def _modules(self) -> nn.ModuleDict:
        """The networks and optimizers that make up the saved state."""

    def state_dict(self) -> StateDict:
        return {
            "tensors": {
                name: value.cpu().numpy().copy() for name, value in self._modules().state_dict().items()
            },
            "generator": {self.device: self.generator.get_state().numpy()},
            "updates": self.updates,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._modules().load_state_dict(
            {name: torch.tensor(value) for name, value in state["tensors"].items()}
        )
        # Each kind of device has its own generator, so a run that moves keeps the freshly seeded one.
        if self.device in state["generator"]:
            self.generator.set_state(torch.tensor(state["generator"][self.device]))
        self.updates = state["updates"]


def deployed_copy(policy: PolicyNetwork) -> PolicyNetwork:
    """A copy with weights of its own, which shares the normalizers."""
    shared = {id(each): each for each in policy.inputs.modules() if isinstance(each, Inputs)}
    buffers = {id(each): each for each in policy.inputs.buffers()}
    return deepcopy(policy, shared | buffers).requires_grad_(False).eval()


def parameter_pairs(follower: nn.Module, leader: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """The first two arguments of `polyak_update`."""
    return list(follower.parameters()), list(leader.parameters())


def polyak_update(followers: list[Tensor], leaders: list[Tensor], rate: float) -> None:
    get_ema_multi_avg_fn(1 - rate)(followers, leaders, None)
