"""The base of herl's agents: their settings, acting, the loop over a block of batches, and their saved state.

To add an algorithm, derive from `BaseAgent` and write `learn`, as `gcbc.py` does. If it has an actor and a
critic, derive from `ActorCritic` and write its two losses, as `ddpg.py` does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import register_dataclass

from herl.agents.images import ImageInputs
from herl.agents.inputs import Inputs
from herl.agents.interface import Traits
from herl.agents.networks import Actions
from herl.agents.policy.network import PolicyNetwork
from herl.core import Array, Batch, State, StateDict, require
from herl.core.ranges import Positive, Rate, Width, require_ranges
from herl.core.threads import SharedWork, pool_size
from herl.jit.graphs import GraphedStep
from herl.jit.operations import polyak_update
from herl.jit.step import CompiledStep
from herl.jit.tracing import Results

NOT_PART_OF_AN_UPDATE = {"update", "averaging_rate", "act", "explore", "observe", "reseed", "traits"}
NOT_PART_OF_AN_UPDATE |= {"saved_attributes", "state_dict", "load_state_dict", "metrics", "_updates"}
"""Overriding or changing these keeps the compiled update. Any other override sends it to torch."""
Turns = tuple[bool, ...]
"""For each update of a block, whether it trains the policy."""
register_dataclass(Batch)  # A `GraphedStep` then finds its arrays.


class TensorBatch(NamedTuple):
    """One batch of B transitions as the networks see it."""

    inputs: Tensor
    """[B, I] the normalized features of the state and its goal."""
    action: Tensor
    """[B, A]"""
    reward: Tensor
    """[B]"""
    discount: Tensor
    """[B] the factor of the next state's value, which is 0 where the task has ended."""
    weight: Tensor
    """[B] the importance weight, by which each transition's loss should be multiplied."""
    next_inputs: Tensor
    """[B, I]"""


class UpdateBatches(NamedTuple):
    """What one update learns from. An optional batch is only there if the agent's `Traits` ask for it."""

    trains_policy: bool
    """False in the updates that `policy_period` leaves to the critic alone."""
    main: TensorBatch
    second: TensorBatch | None = None
    """The same transitions with other goals."""
    actor: TensorBatch | None = None
    demonstrations: TensorBatch | None = None


@dataclass(kw_only=True, eq=False)
class BaseAgent(ABC):
    """An `Agent` whose update is ordinary torch code in `learn`. On a CPU, `herl.jit` compiles herl's own.

    A subclass calls `build_policy` in its `__post_init__`, and adds its other networks and its optimizers.

    Attributes:
        value_range: The least and the greatest possible return, if known.
        hidden: Widths of each network's hidden layers.
        layer_norm: Normalize each hidden layer.
        learning_rate: Adam's learning rate.
        tau: The rate of the target network's Polyak update.
        averaging: The deployed policy is an exponential moving average of the trained one with this rate,
            which smooths out the noise of single updates. 1 deploys the trained one itself.
        clip_targets: Keep bootstrapped values inside `value_range`.
        compiled: Run updates as machine code, or on a GPU as CUDA graphs, where that is possible.
    """

    inputs: Inputs | ImageInputs
    action_size: int
    value_range: tuple[float, float] | None
    seed: int
    device: str

    hidden: tuple[Width, ...] = (128, 128, 128)
    layer_norm: bool = True
    learning_rate: Positive = 1e-3
    tau: Rate = 0.05
    averaging: Rate = 0.01
    clip_targets: bool = True
    compiled: bool = True

    def __post_init__(self) -> None:
        require_ranges(type(self), vars(self), "agent.")
        require(self.hidden, "agent.hidden needs at least one width, such as [128,128].")
        self.initial_weights = torch.Generator().manual_seed(self.seed)
        self.generator = torch.Generator(self.device).manual_seed(self.seed + 1)
        self.metrics: dict[str, Tensor] = {}
        """Values from the latest update. They stay on the device until somebody logs their means."""
        self._updates, self._compiled_step = 0, CompiledStep()
        self._graphed_step = GraphedStep(NOT_PART_OF_AN_UPDATE)

    def build_policy(
        self, actions: Actions, outputs: int, memory: int = 0, choices: Sequence[int] = ()
    ) -> None:
        """Make `policy`, its network `actor` with this many outputs, and its moving average `deployed`."""
        shape = (self.action_size, outputs, self.hidden, self.layer_norm, memory)
        self.policy = PolicyNetwork(self.inputs, actions, *shape, self.initial_weights, choices)
        self.policy.to(self.device)
        self.actor, self.deployed = self.policy.actor, deployed_copy(self.policy)
        self._deployed_pairs = parameter_pairs(self.deployed, self.policy)

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def learn(self, batches: UpdateBatches) -> Tensor:
        """Make one update, and put what should be logged into `metrics`. Returns the |TD errors| [B]."""

    def explore(self, inputs: Tensor) -> Tensor:
        """The actions [N, A] in [-1, 1] to collect experience with, before any noise is added."""
        return self.actor(inputs).tanh()

    def saved_attributes(self) -> list[str]:
        """The names of the networks, optimizers and parameters that a checkpoint holds."""
        return ["policy", "deployed"]

    def policy_period(self) -> int:
        """One in this many updates trains the policy."""
        return 1

    def averaging_rate(self, updates: float) -> float:
        """Early on the average spans the latest tenth of the updates, so it does not lag a quick learner."""
        return max(self.averaging, min(1, 10 / (updates / self.policy_period())))

    def bounded(self, value: Tensor, margin: Tensor | float = 0.0) -> Tensor:
        """The value clipped to the possible returns, widened on both sides by `margin`."""
        if not (self.clip_targets and self.value_range):
            return value
        return value.clamp(self.value_range[0] - margin, self.value_range[1] + margin)  # type: ignore[arg-type]

    def noise(self, like: Tensor) -> Tensor:
        """Standard normal numbers from the agent's own random stream."""
        return torch.randn(like.shape, generator=self.generator, device=self.device)

    @property
    def updates(self) -> int:
        """How many updates the agent has finished."""
        self._compiled_step.reads_varying_state = True
        return self._updates

    @property
    def why_not_compiled(self) -> str | None:
        """Why updates run in torch, as far as is known so far. None if they run as machine code."""
        if not self.compiled or self.device != "cpu":
            return "agent.compiled is false, or the device is not the CPU"
        if self.policy.memory_size or isinstance(self.inputs, ImageInputs):
            return "the engine has no recurrent networks and no image encoders"
        return self._compiled_step.failure

    def update(
        self, block: Batch, actor_block: Batch | None = None, demonstrations: Batch | None = None
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Learn from each of the K batches of a block in turn. Returns metrics and |TD errors| [K, B]."""
        given = block, block.second, actor_block, demonstrations
        blocks = {name: each for name, each in zip(UpdateBatches._fields[1:], given, strict=True) if each}
        counts = range(self._updates + 1, self._updates + 1 + len(block.reward))
        period, rates = self.policy_period(), [self.averaging_rate(count) for count in counts]
        turns = tuple(count % period == 0 for count in counts)
        if not self.why_not_compiled:
            self._compiled_step.watch(self, NOT_PART_OF_AN_UPDATE)
        results = None if self.why_not_compiled else self._update_compiled(blocks, turns, rates)
        if self.compiled and self.device == "cuda":
            step = partial(self._with_metrics, self._update_in_torch)
            results = self._graphed_step.run(self, step, (*turns, *blocks), blocks, turns, np.array(rates))
        errors, metrics = results or (self._update_in_torch(blocks, turns, rates), {})
        self.metrics |= metrics
        self._updates = counts[-1]
        return self.metrics, errors.reshape(block.reward.shape)

    def _update_in_torch(self, blocks: dict[str, Batch], turns: Turns, rates: Sequence[float]) -> Tensor:
        errors = []
        for turn, rate, *batches in zip(turns, rates, *map(self.batches, blocks.values()), strict=False):
            errors.append(self._step(UpdateBatches(turn, **dict(zip(blocks, batches, strict=True))), rate))
            self._updates += 1
        return torch.stack(errors).detach()

    def _step(self, batches: UpdateBatches, averaging_rate: float | Tensor) -> Tensor:
        errors = self.learn(batches)
        if batches.trains_policy:
            polyak_update(*self._deployed_pairs, averaging_rate)
        return errors

    def batches(self, block: Batch) -> Iterator[TensorBatch]:
        """Move a whole block to the device, and hand out its batches."""
        columns = self._tensors(block.action, block.reward, block.discount, block.weight)
        states, next_states = (self._tensors(*at, block.subgoal) for at in (block.state, block.next_state))
        if not isinstance(self.inputs, ImageInputs):
            yield from map(TensorBatch, self.inputs(*states), *columns, self.inputs(*next_states))
            return
        # Images are shifted and encoded batch by batch, since each update changes the encoder.
        for index, (action, reward, discount, weight) in enumerate(zip(*columns, strict=True)):
            with torch.no_grad():
                after = self.inputs(*(part[index] for part in next_states), shifts=self.generator)
            before = self.inputs(*(part[index] for part in states), shifts=self.generator)
            yield TensorBatch(before, action, reward, discount, weight, after)

    def _update_compiled(self, blocks: dict[str, Batch], turns: Turns, rates: list[float]) -> Results | None:
        """The same as `_update_in_torch`, in machine code. None if the update does not compile."""
        arrays = {("averaging", "rate"): np.array(rates, np.float32)}
        for name, block in blocks.items():
            arrays |= {(name, column): each for column, each in self._columns(block).items()}
        return self._compiled_step.run(partial(self._traced_step, list(blocks)), turns, arrays)

    def _columns(self, block: Batch) -> dict[str, Array]:
        """A block's arrays for the compiled step, which also computes the features if they are simple."""
        names = ("action", "reward", "discount", "weight", "subgoal", "inputs", "next_inputs")
        columns: dict[str, Any] = {name: getattr(block, name, None) for name in names}

        def add_features(prefix: str, state: State) -> None:
            columns[prefix + "inputs"] = self.inputs(*self._tensors(*state, block.subgoal)).numpy()

        work = SharedWork(pool_size(), first=True)
        for prefix, state in ("", block.state), ("next_", block.next_state):
            if self.inputs.poses:
                work.start([partial(add_features, prefix, state)])
            else:
                columns |= {prefix + name: each for name, each in zip(State._fields, state, strict=True)}
        work.finish()
        return {name: each for name, each in columns.items() if each is not None}

    def _traced_step(self, blocks: list[str], turn: bool, tensors: dict[tuple[str, str], Tensor]) -> Results:
        """`_step` as a function of one batch of the `_columns`. Returns its errors and its new metrics."""

        def batch(name: str) -> TensorBatch:
            own = {column: each for (block, column), each in tensors.items() if block == name}
            if "inputs" not in own:
                for prefix in "", "next_":
                    state = (own[prefix + each] for each in State._fields)
                    own[prefix + "inputs"] = self.inputs(*state, own.get("subgoal"))
            return TensorBatch._make(own[each] for each in TensorBatch._fields)

        batches = {name: batch(name) for name in blocks}
        return self._with_metrics(self._step, UpdateBatches(turn, **batches), tensors["averaging", "rate"])

    def _with_metrics(self, step: Callable[..., Tensor], *arguments: object) -> Results:
        earlier, self.metrics = self.metrics, {}
        errors = step(*arguments)
        written, self.metrics = self.metrics, earlier
        return errors, written

    @torch.no_grad()
    def act(self, state: State, hidden: Array, subgoal: Array | None = None) -> tuple[Array, Array]:
        """Actions [N, A] to explore with, and the next hidden state. `subgoal` [N] is as in `Batch`."""
        inputs = self.inputs(*self._tensors(*state, subgoal))
        if self.policy.memory_size:
            inputs, memory = self.policy.remember(inputs, *self._tensors(hidden))
            hidden = memory.cpu().numpy()
        return self.explore(inputs).cpu().numpy(), hidden

    def observe(self, batch: Batch) -> None:
        """Refresh the normalizer from these transitions."""
        self.inputs.observe_states(*self._tensors(*batch.state, batch.subgoal))

    def reseed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

    def _tensors(self, *arrays: Array | None) -> list[Tensor]:
        tensors = (torch.as_tensor(each, dtype=torch.float32) for each in arrays if each is not None)
        return [each.to(self.device, non_blocking=True) for each in tensors]

    def _saved(self) -> nn.Module:
        saved = nn.Module()
        for name in self.saved_attributes():
            setattr(saved, name, getattr(self, name))
        return saved

    def state_dict(self) -> StateDict:
        return {
            "tensors": {name: each.cpu().numpy().copy() for name, each in self._saved().state_dict().items()},
            "generator": {self.device: self.generator.get_state().numpy()},
            "updates": self._updates,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._saved().load_state_dict({name: torch.tensor(each) for name, each in state["tensors"].items()})
        # Each kind of device has its own generator, so a run that moves keeps the freshly seeded one.
        if self.device in state["generator"]:
            self.generator.set_state(torch.tensor(state["generator"][self.device]))
        self._updates = state["updates"]


def deployed_copy(policy: PolicyNetwork) -> PolicyNetwork:
    """A copy with weights of its own, which shares the normalizers."""
    shared = {id(each): each for each in policy.inputs.modules() if isinstance(each, Inputs)}
    buffers = {id(each): each for each in policy.inputs.buffers()}
    return deepcopy(policy, shared | buffers).requires_grad_(False).eval()


def parameter_pairs(follower: nn.Module, leader: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """The first two arguments of `polyak_update`. Listing them anew in every update would be slow."""
    return list(follower.parameters()), list(leader.parameters())
