"""The replay buffer: store -> window -> sampler -> goals -> selector -> returns -> Batch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from herl.core import serialization
from herl.core.types import Array, Batch, Episode, GoalTask, StateDict
from herl.errors import InputError, require, suggest
from herl.replay.archive import Archive
from herl.replay.batches import BatchBuilder, Transform
from herl.replay.goals import GoalMixture
from herl.replay.goals.cher import Selector
from herl.replay.goals.relay import Relay
from herl.replay.samplers import Request, Sampler
from herl.replay.samplers.windows import Window
from herl.replay.sequences import Sequences
from herl.replay.stage import Averages, Stage
from herl.replay.store import columns as fields
from herl.replay.symmetry import Mirrors
from herl.structure import Symmetry

FORMAT = serialization.Format("replay buffer")


class ReplayBuffer(Archive):
    """Stores episodes and draws relabelled batches from them. Bad input raises and changes nothing.

    Args:
        capacity: The most rows to keep.
        task: How goals are scored, or None for plain replay.
        gamma: The discount per step.
        n_step: The most rewards in one return.
        shaping: A further reward for each unit of distance by which a row came closer to its goal.
        window: How far back a batch reaches. By default, to the oldest row.
        sampler: Which rows it holds. By default, uniform ones.
        actor_sampler: The sampler of the channel "actor". The channel "uniform" always exists.
        goals: Which goals they get. By default 80% future and 20% original, if there is a task.
        second_goals: Draws the goals of `Batch.second`.
        selector: Keeps the best of more rows than are needed.
        relay: Gives some rows a goal for the effector.
        symmetries: Each reflects a random half of the rows.
        transform: Rewrites each batch after relabelling and before the reflections.
        sequence: Turns each row into a sequence.
        seed: Decides every draw.
    """

    def __init__(
        self,
        capacity: int,
        task: GoalTask | None = None,
        *,
        gamma: float = 0.98,
        n_step: int = 1,
        shaping: float = 0.0,
        window: Window | None = None,
        sampler: Sampler | None = None,
        actor_sampler: Sampler | None = None,
        goals: GoalMixture | None = None,
        second_goals: GoalMixture | None = None,
        selector: Selector | None = None,
        relay: Relay | None = None,
        symmetries: Sequence[Symmetry] = (),
        transform: Transform | None = None,
        sequence: Sequences | None = None,
        seed: int = 0,
    ) -> None:
        _require_count("capacity", capacity)
        _require_count("n_step", n_step)
        require(0 <= gamma <= 1, f"gamma must be in [0, 1], not {gamma}.")
        require(0 <= shaping < np.inf, f"shaping must be 0 or more, not {shaping}.")
        require(task or not shaping, "shaping needs goals, and this task has none. Set it to 0.")
        super().__init__(capacity, task, gamma)
        self._averages, self._has_task = Averages(), task is not None
        self._window, self._selector = window or Window(), selector
        self._goals = goals or GoalMixture(original=1, future=4 if self._has_task else 0)
        mirrors = Mirrors(symmetries) if symmetries else None
        for name, stage, kind in [
            ("window", self._window, Window),
            ("goals", self._goals, GoalMixture),
            ("second_goals", second_goals, GoalMixture),
            ("selector", selector, Selector),
            ("relay", relay, Relay),
            ("symmetries", mirrors, Mirrors),
        ]:
            if stage is not None:
                self._attach(name, stage, kind)
        self._samplers: dict[str, Sampler] = {}
        self._updates: dict[str, int] = {}
        self.add_channel("main", sampler or Sampler())
        self.add_channel("uniform", Sampler())
        if actor_sampler is not None:
            self.add_channel("actor", actor_sampler)
        self._row_builder = BatchBuilder(
            self._store, self._task, gamma, n_step, shaping, relay, None, mirrors, transform
        )
        self._builder = replace(
            self._row_builder, second_goals=second_goals, sequence=sequence, averages=self._averages
        )
        # Looking at the data has a stream of its own, so it does not change what is trained on.
        self._random, self._side_random = np.random.default_rng(seed).spawn(2)

    def add_channel(self, name: str, sampler: Sampler) -> None:
        """Add a further sampler over the same rows, with its own priorities."""
        require(name not in self._samplers, f"The channel '{name}' exists already. Choose another name.")
        self._attach(f"{name} sampler", sampler, Sampler)
        self._samplers[name], self._updates[name] = sampler, 0
        for first in self._store.episode_starts():
            episode = self._store.episode(first)
            sampler.added(first + np.arange(len(episode.reward)), episode)

    def _attach(self, name: str, stage: Stage, kind: type[Stage]) -> None:
        found = type(stage).__name__
        require(isinstance(stage, kind), f"The {name} must derive from herl.replay.{kind.__name__}: {found}.")
        require(
            not hasattr(stage, "store"), f"The {name} is in use already. Make a new {found} for each use."
        )
        require(
            self._has_task or not stage.needs_task,
            f"The {name} ({found}) works on goals, and this task has none. Choose another, or give a task.",
        )
        stage.attach(self._store, self._task, self._averages)
        self._stages[name] = stage

    def add_episode(self, episode: Episode, priority: Any = None) -> Array:
        """Store an episode and return its ids [T]. `priority`, one or [T], stands in for a first TD error."""
        if priority is None:
            return self.add_episodes([episode])
        episode, _ = self._store.validate(episode, self._layout())
        priority = fields.as_array("priority", priority)
        require(priority.shape in ((), episode.reward.shape), "Give one priority, or one for each row.")
        require(np.all((priority >= 0) & (priority < np.inf)), "A priority is NaN, infinite or negative.")
        ids = self.add_episodes([episode])
        for sampler in self._samplers.values():
            if sampler.wants_errors:
                sampler.update(ids, np.full(len(ids), priority, np.float64))
        return ids

    # Drawing

    def sample(
        self,
        batch_size: int,
        count: int | None = None,
        *,
        channel: str | None = None,
        beta: float | None = None,
    ) -> Batch:
        """One batch [B], or a block [count, B] of batches. `beta` overrides the sampler's schedule."""
        self._require_rows(batch_size)
        if count is not None:
            _require_count("count", count)
        require(beta is None or 0 <= beta <= 1, "beta must be in [0, 1].")
        channel = self._channel(channel)
        sampler, random = self._samplers[channel], self._random
        updates = np.arange(self._updates[channel], self._updates[channel] + (count or 1))
        starts = self._window.starts(updates)
        kept = batch_size - self._builder.relay_rows(batch_size)
        candidates = self._selector.candidates(kept) if self._selector else kept
        ids, weight = sampler.draw(Request(starts, candidates + batch_size - kept, updates, random, beta))
        weight = np.ones(ids.shape, np.float32) if weight is None else weight.astype(np.float32, copy=False)
        rows = self._store.rows(ids.ravel())
        goals, original = self._goals.draw(rows, random)
        if self._selector:
            places = np.arange(ids.size).reshape(ids.shape)
            offered, for_relay = places[:, :candidates], places[:, candidates:]
            clock = self._updates["main"] + np.arange(len(ids))  # One curriculum serves every channel.
            chosen = self._selector.select(
                rows.select(offered), goals.take(offered, axis=0), kept, clock, random
            )
            index = np.concatenate([chosen + places[:, :1], for_relay], axis=1).ravel()
            if sampler.wants_errors:
                sampler.rejected(np.delete(rows.ids, index))
            rows = rows.select(index)
            goals, original, weight = goals.take(index, axis=0), original.take(index), weight.take(index)
        shape = (batch_size,) if count is None else (count, batch_size)
        batch = self._builder.build(rows, goals, original, weight.reshape(shape), random)
        self._updates[channel] += len(updates)
        return batch

    def sample_unselected(self, size: int) -> Batch:
        """[size] uniform relabelled rows, for statistics. Later batches are the same with or without it."""
        self._require_rows(size)
        return self._relabel(self._side_random.integers(self._store.start, self._store.stop, size))

    def expand(self, episode: Episode, copies: int, rows: int | None = None) -> Batch:
        """Store an episode and return relabelled copies [copies, T], or of `rows` random rows of it each."""
        _require_count("copies", copies)
        if rows is not None:
            _require_count("rows", rows)
        ids = np.tile(self.add_episode(episode), (copies, 1))
        if rows is not None:
            ids = np.sort(self._side_random.permuted(ids, axis=1)[:, :rows], axis=1)
        return self._relabel(ids, replace(self._row_builder, relay=None, mirrors=None))

    def _relabel(self, ids: Array, builder: BatchBuilder | None = None) -> Batch:
        rows, weight = self._store.rows(ids.ravel()), np.ones(ids.shape, np.float32)
        goals, original = self._goals.draw(rows, self._side_random)
        return (builder or self._row_builder).build(rows, goals, original, weight, self._side_random)

    def _require_rows(self, size: int) -> None:
        _require_count("The batch size", size)
        require(
            len(self), "No episode has ended yet, so there is nothing to sample. Wait for len(buffer) > 0."
        )

    def _channel(self, channel: str | None) -> str:
        if channel is not None and channel not in self._samplers:
            raise InputError(f"There is no channel '{channel}'. {suggest(channel, self._samplers)}")
        return "main" if channel is None else channel

    # Feedback

    @property
    def wants_errors(self) -> bool:
        """Whether any channel has a use for `update_priorities`."""
        return any(sampler.wants_errors for sampler in self._samplers.values())

    def update_priorities(self, ids: Any, errors: Any, channel: str | None = None) -> None:
        """Report the TD errors [...], or [..., L] for sequences, of a batch's ids [...]. Signs are ignored.

        Rows that have left the buffer since are skipped.
        """
        sampler, sequence = self._samplers[self._channel(channel)], self._builder.sequence
        if not sampler.wants_errors:
            return
        ids, errors = fields.as_array("ids", ids), fields.as_array("errors", errors)
        step = (sequence.length,) if sequence else ()
        if errors.shape != ids.shape + step:
            raise InputError(f"The errors have shape {errors.shape}, but these ids need {ids.shape + step}.")
        require(np.isfinite(errors).all(), "A TD error is NaN or infinite. The critic has probably diverged.")
        require(
            ids.dtype.kind in "iu" and ids.max(initial=0) < self._store.stop,
            "These are not ids of this buffer's rows. Pass the batch's `ids`.",
        )
        live = ids >= self._store.start
        ids, errors = ids[live].astype(np.int64, copy=False), np.abs(errors[live], dtype=np.float64)
        if len(ids):
            sampler.update(ids, sequence.error(self._store.rows(ids), errors) if sequence else errors)

    def metrics(self) -> dict[str, float]:
        """Averages since the last call, and the number of rows."""
        return self._averages.report() | {"replay/rows": float(len(self))}

    # Exporting, clearing and saving

    def export(self, shuffle: bool = False) -> Batch:
        """Every stored row, in time order or shuffled."""
        self._require_rows(1)
        ids = np.arange(self._store.start, self._store.stop)
        return self.read(self._side_random.permutation(ids) if shuffle else ids)

    def clear(self) -> None:
        """Forget all rows, open episodes, priorities and pools. Schedules run on."""
        self._store.clear()
        self._open.clear()
        for stage in self._stages.values():
            stage.clear()

    def state_dict(self) -> StateDict:
        """A copy of everything that decides later batches."""
        return {
            "setup": self._setup(),
            "store": self._store.state_dict(),
            "stages": {name: stage.state_dict() for name, stage in self._stages.items()},
            "open": {
                source: assembler.state_dict() for source, assembler in self._open.items() if len(assembler)
            },
            "updates": dict(self._updates),
            "averages": {name: list(total) for name, total in self._averages.totals.items()},
            "random": [random.bit_generator.state for random in (self._random, self._side_random)],
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Continue from the state of a buffer with the same capacity and kinds of stages."""
        require(isinstance(state, Mapping) and "setup" in state, "This is not the state of a replay buffer.")
        saved, own = state["setup"], self._setup()
        differences = [
            f"{name} is {own.get(name)} here and {saved.get(name)} there"
            for name in sorted(saved.keys() | own.keys())
            if saved.get(name) != own.get(name)
        ]
        require(not differences, f"The saved buffer differs: {'; '.join(differences)}. Build this one alike.")
        previous = self.state_dict()
        try:
            self._load(state)
        except Exception:
            self._load(previous)
            raise

    def _load(self, state: StateDict) -> None:
        self._store.load_state_dict(state["store"])
        for name, stage in self._stages.items():
            stage.load_state_dict(state["stages"][name])
        self._open.clear()
        for source, saved in state["open"].items():
            self._assembler(source).load_state_dict(saved)
        self._updates = dict(state["updates"])
        self._averages.totals = {name: tuple(total) for name, total in state["averages"].items()}
        self._random.bit_generator.state, self._side_random.bit_generator.state = state["random"]

    def _setup(self) -> StateDict:
        stages = {name: type(stage).__name__ for name, stage in self._stages.items()}
        return stages | {"capacity": self.capacity, "task": "given" if self._has_task else "absent"}

    def save(self, path: str | os.PathLike[str]) -> None:
        serialization.write(path, FORMAT, self.state_dict())

    def load(self, path: str | os.PathLike[str]) -> None:
        self.load_state_dict(serialization.read(path, FORMAT))


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
