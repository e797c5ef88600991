"""The twin of `ValueAgent`: how a block gets in, and the results out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from herl.agents.agreement import rehearse, require_agreement
from herl.agents.compiled import nn
from herl.agents.compiled.engine.program import Program
from herl.agents.compiled.engine.tile import Tile, read
from herl.agents.nn.adam import Adam
from herl.agents.nn.features import Inputs
from herl.agents.nn.mlp import MLP
from herl.agents.value_agent import ValueAgent
from herl.core.threads import pool_size
from herl.core.types import Array, Batch, State

Agent = TypeVar("Agent", bound=ValueAgent)
CRITIC, ACTOR = "critic", "actor"
PRODUCTS_PER_THREAD = 1e6
"""Multiply-adds in one pass of the critic that repay waking one more thread."""


class Rows(NamedTuple):
    """One batch as the networks see it. Rows that only fill up the last tile have the weight 0."""

    inputs: Tile
    action: Tile
    reward: Tile
    discount: Tile
    weight: Tile
    next_inputs: Tile
    source: str
    """The name of its block."""
    size: int


class Block:
    """What one call of `update` works on.

    Attributes:
        batches: Blocks [K, B] by name: "main", and perhaps "second", "actor" and "demonstrations".
        numbers: The agent's count of updates after each of the K.
        sections: What each of them updates.
    """

    def __init__(
        self,
        agent: ValueAgent,
        batches: dict[str, Batch],
        draws: dict[str, int],
        sections: Callable[[int], tuple[str, ...]],
    ) -> None:
        self.agent, self.batches, self.draws = agent, batches, draws
        self.numbers = range(agent.updates + 1, agent.updates + 1 + len(batches["main"].reward))
        self.sections = tuple(map(sections, self.numbers))

    def steps(self, section: str) -> list[int]:
        """[K] how often a section has run after each update."""
        return list(accumulate(int(section in each) for each in self.sections))

    def noise(self, draw: int) -> Array:
        """[K, B, A] what each update draws in this place of its order. An update that does not gets any."""
        starts, noise = self._noise
        return noise.take([start + draw for start in starts], axis=0, mode="clip")

    @cached_property
    def _noise(self) -> tuple[list[int], Array]:
        """Where each update's draws begin, and all draws of the block [N, B, A]."""
        *starts, count = accumulate(
            (sum(map(self.draws.__getitem__, each)) for each in self.sections), initial=0
        )
        shape, generator = (
            (self.batches["main"].reward.shape[1], self.agent.action_size),
            self.agent.generator,
        )
        # torch makes normal numbers in groups of 16, and only whole groups come out alike in one larger draw.
        if shape[0] * shape[1] % 16:
            return starts, np.stack([torch.randn(shape, generator=generator).numpy() for _ in range(count)])
        return starts, torch.randn((count, *shape), generator=generator).numpy()


class CompiledValueAgent(ABC, Generic[Agent]):
    """Records the agent's update when it is made. Its methods run only then, and mirror the agent's.

    A loss or a metric is a tile [B, 1] whose mean is what the torch method gives. A loss must have
    `rows.weight` as a factor, which leaves out the padding.

    Args:
        sizes: The rows in a batch of each named block.
        own_features: Whether the twin computes the networks' inputs. If not, `agent.inputs` does.
    """

    def __init__(self, agent: Agent, sizes: dict[str, int], own_features: bool) -> None:
        self.agent, self.sizes, self.own_features = agent, sizes, own_features
        self.program = Program(max(sizes.values()))
        self.metrics: dict[str, Tile] = {}
        self._sources: dict[str, Callable[[Block], Array]] = {}
        self._results: dict[str, tuple[str, int, int]] = {}
        self._optimizers: dict[Adam, str] = {}
        self._draws = {CRITIC: 0, ACTOR: 0}
        self._most_threads = 1
        self.record()

    @abstractmethod
    def record(self) -> None:
        """One update. It reports the |TD errors| as the metric "errors"."""

    def sections(self, number: int) -> tuple[str, ...]:
        """What the update of this number updates."""
        return (CRITIC,)

    def share_out(self, critic: MLP) -> None:
        """Allow as many threads as a network of this size repays."""
        products = self.sizes["main"] * sum(each.numel() for each in critic.parameters())
        self._most_threads = 1 + int(products / PRODUCTS_PER_THREAD)

    def bounded(self, value: Tile, margin: Tile | float = 0.0) -> Tile:
        if not (self.agent.clip_targets and self.agent.value_range):
            return value
        return value.clamp(self.agent.value_range[0] - margin, self.agent.value_range[1] + margin)

    def noise(self, like: Tile) -> Tile:
        """The numbers that the torch method would draw from the agent's generator."""
        draw = sum(self._draws.values())
        self._draws[self.program.section] += 1
        return self.given(f"noise {draw}", like.width, lambda block: block.noise(draw))

    def averaging_rate(self) -> Tile:
        rate = self.agent.averaging_rate
        return self.per_update("averaging", 1, lambda block: [rate(number) for number in block.numbers])

    def step(self, optimizer: Adam, numbers: nn.Slice, gradient: Tile) -> None:
        """Adam's step for a slice of its parameters."""
        section = self._optimizers[optimizer] = self.program.section

        def factors(block: Block) -> list[tuple[float, float]]:
            before = float(optimizer.steps.numpy())
            return [nn.adam_factors(optimizer, before + max(1, steps)) for steps in block.steps(section)]

        nn.adam_step(optimizer, numbers, gradient, self.per_update(f"factors {id(optimizer)}", 2, factors))

    def rows(self, source: str) -> Rows:
        def column(name: str, width: int, pick: Callable[[Batch], Array]) -> Tile:
            return self.given(f"{source} {name}", width, lambda block: pick(block.batches[source]))

        def features(name: str) -> Tile:
            agent, inputs = self.agent, self.agent.inputs
            assert isinstance(inputs, Inputs)
            if not self.own_features:
                return column(
                    name,
                    inputs.size,
                    lambda batch: agent.inputs(*agent._tensors(getattr(batch, name), batch.subgoal)).numpy(),
                )
            observation = column(
                f"{name} observation", inputs.observation_size, lambda b: getattr(b, name)[0]
            )
            achieved = column(f"{name} achieved goal", inputs.goal_size, lambda b: getattr(b, name)[1])
            goal = column(f"{name} goal", inputs.goal_size, lambda b: getattr(b, name)[2])
            return nn.features(inputs, observation, achieved, goal, subgoal).detach()

        subgoal = column("subgoal", 1, _subgoal)
        return Rows(
            inputs=features("state"),
            action=column("action", self.agent.action_size, lambda batch: batch.action),
            reward=column("reward", 1, lambda batch: batch.reward[..., None]),
            discount=column("discount", 1, lambda batch: batch.discount[..., None]),
            weight=column("weight", 1, lambda batch: batch.weight[..., None]),
            next_inputs=features("next_state"),
            source=source,
            size=self.sizes[source],
        )

    def given(self, name: str, width: int, source: Callable[[Block], Array]) -> Tile:
        """Values that Python supplies for each block, as an array [K, rows, width]."""
        self._sources[name] = source
        return read(self.program, name, width)

    def per_update(self, name: str, width: int, source: Callable[[Block], ArrayLike]) -> Tile:
        """Numbers [K, width] that Python supplies for each block, and that all rows share."""
        self._sources[name] = lambda block: np.asarray(source(block)).reshape(-1, 1, width)
        return read(self.program, name, width, one_row=True)

    def report(self, rows: int) -> None:
        """Hand the first `rows` rows of each metric recorded so far to the caller."""
        for name, tile in self.metrics.items():
            tile.write(name)
            self._results[name] = (self.program.section, rows, tile.width)
        self.metrics.clear()

    def check(self, batches: dict[str, Batch]) -> None:
        """Raise unless the recording learns from the first batch as torch does. The agent stays as it is."""
        agent: Any = self.agent
        trial = {name: _first_twice(each) for name, each in batches.items()}
        stock: Any = next(each for each in type(agent).__mro__ if each.__module__.startswith("herl."))
        keywords = {"actor_block": trial.get("actor"), "demonstrations": trial.get("demonstrations")}
        given = {name: each for name, each in keywords.items() if each}
        updates = agent.updates
        try:
            # The actor's turn then comes at the second update.
            agent.compiled, agent.updates = False, 2 * getattr(agent, "policy_delay", 1) - 2
            changes = rehearse(agent, partial(self.update, trial))
            require_agreement(changes, rehearse(agent, partial(stock.update, agent, trial["main"], **given)))
        finally:
            agent.compiled, agent.updates = True, updates

    def update(self, batches: dict[str, Batch]) -> tuple[dict[str, Tensor], Tensor]:
        """Replay the recording for each of the K batches. Returns what the agent's `update` does."""
        agent, block = self.agent, Block(self.agent, batches, self._draws, self.sections)
        arrays = {name: source(block) for name, source in self._sources.items()}
        for name, (_, rows, width) in self._results.items():
            arrays[name] = np.empty((len(block.numbers), rows, width), np.float32)
        # Threads of the run's pool help once they have nothing else to do.
        threads = max(torch.get_num_threads(), 1 + pool_size())
        self.program.run(block.sections, arrays, min(threads, self._most_threads))

        agent.updates = block.numbers[-1]
        for optimizer, section in self._optimizers.items():
            optimizer.steps.numpy()[...] += block.steps(section)[-1]
        latest = {section: index for index, sections in enumerate(block.sections) for section in sections}
        for name, (section, _, _) in self._results.items():
            if section in latest and name != "errors":
                agent.metrics[name] = torch.from_numpy(arrays[name][latest[section]].T)
        return agent.metrics, torch.from_numpy(arrays["errors"][..., 0])


def _first_twice(part: Any) -> Any:
    """A block [2, B], or a part of one, that repeats the first batch of a block [K, B]."""
    if isinstance(part, Batch):
        return Batch(**{name: _first_twice(each) for name, each in vars(part).items() if name != "extras"})
    if isinstance(part, tuple):
        return State(*map(_first_twice, part))
    return None if part is None else part[[0, 0]]


def _subgoal(batch: Batch) -> Array:
    return np.zeros((*batch.reward.shape, 1), bool) if batch.subgoal is None else batch.subgoal[..., None]
