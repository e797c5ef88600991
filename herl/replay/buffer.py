"""The replay buffer: store -> window -> sampler -> goals -> selector -> returns -> Batch."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from herl.core import Array, Batch, Episode, Extras, GoalTask, State, StateDict, Step, serialization
from herl.errors import InputError, require, suggest
from herl.replay import adapters
from herl.replay.batches import Augment, BatchBuilder, Draw, Mirrors, Sequences, Subtask, Transform
from herl.replay.goals import GoalMixture
from herl.replay.samplers import Request, Sampler, Window
from herl.replay.selector import Selector
from herl.replay.store import TOO_LONG, Averages, EpisodeAssembler, Layout, Pixels, Stage, Store, as_array
from herl.structure import Symmetry
from herl.tasks.task import FunctionTask, TrainingTask, as_task

FORMAT = serialization.Format("replay buffer", [lambda state: None])
"""Version 2 may hold `Pieces` and the priorities of open episodes. It needs neither, so nothing migrates."""
_NO_TASK = FunctionTask(lambda achieved, goal, extras: np.zeros(len(goal), np.float32))
"""For plain replay. It explains nothing, so every reward and termination is kept as it was stored."""


class ReplayBuffer:
    """Stores episodes and draws relabelled batches from them. Bad input raises and changes nothing.

    Args:
        capacity: The most transitions to keep.
        task: How goals are scored, or None for plain replay.
        gamma: The discount per step.
        n_step: The most rewards in one return.
        shaping: A further reward for each unit of distance by which a transition came closer to its goal.
        reward_scale: Sampled rewards are multiplied by this.
        window: How far back a batch reaches. By default, to the oldest transition.
        sampler: Which transitions a batch holds. By default, all are equally likely.
        actor_sampler: The sampler of the channel "actor". The channel "uniform" always exists.
        goals: Which goals the transitions get. By default 80% future and 20% original, if there is a task.
        actor_goals: The goals of the channel "actor", if they differ.
        second_goals: The goals of `Batch.second`.
        selector: Keeps the best of more transitions than a batch needs.
        relay: A `Subtask`, which gives some transitions of each batch an easier kind of goal.
        symmetries: Each reflects a random half of the transitions.
        symmetry_updates: The symmetries stop after this many batches. By default, never.
        transform: Rewrites each batch after relabelling and before the reflections.
        augment: Rewrites each batch last of all, given the buffer's random generator.
        sequence: Turns each transition into a sequence.
        seed: Decides every draw.
        pixels: Where flat states hold whole numbers from 0 to 255, which are stored as bytes.
    """

    def __init__(
        self,
        capacity: int,
        task: GoalTask | None = None,
        *,
        gamma: float = 0.98,
        n_step: int = 1,
        shaping: float = 0.0,
        reward_scale: float = 1.0,
        window: Window | None = None,
        sampler: Sampler | None = None,
        actor_sampler: Sampler | None = None,
        goals: GoalMixture | None = None,
        actor_goals: GoalMixture | None = None,
        second_goals: GoalMixture | None = None,
        selector: Selector | None = None,
        relay: Subtask | None = None,
        symmetries: Sequence[Symmetry] = (),
        symmetry_updates: int | None = None,
        transform: Transform | None = None,
        augment: Augment | None = None,
        sequence: Sequences | None = None,
        seed: int = 0,
        pixels: Pixels | None = None,
    ) -> None:
        _require_counts(capacity=capacity, n_step=n_step)
        require(0 <= gamma <= 1, f"gamma must be in [0, 1], not {gamma}.")
        require(task or not shaping, "shaping needs goals, and this task has none. Set it to 0.")
        self.capacity, self._given_task, self._symmetry_updates = capacity, task, symmetry_updates
        self._store, self._averages = Store(capacity, pixels), Averages()
        self._open: dict[str, EpisodeAssembler] = {}
        self._open_priorities: dict[str, dict[int, float]] = {}
        """The priorities that `add` was given, by environment and by step of its open episode."""
        # Looking at the data has a stream of its own, so it does not change what is trained on.
        self._random, self._side_random = np.random.default_rng(seed).spawn(2)

        self._window, self._selector = window or Window(), selector
        self._goals = goals or GoalMixture(original=1, future=0 if task is None else 4)
        self._actor_goals, mirrors = actor_goals or self._goals, Mirrors(symmetries) if symmetries else None
        self._stages: dict[str, Stage] = {}
        for name, stage, kind in [
            ("window", self._window, Window),
            ("goals", self._goals, GoalMixture),
            ("actor_goals", actor_goals, GoalMixture),
            ("second_goals", second_goals, GoalMixture),
            ("selector", selector, Selector),
            ("relay", relay, Subtask),
            ("symmetries", mirrors, Mirrors),
        ]:
            if stage is not None:
                self._attach(name, stage, kind)
        self._samplers: dict[str, Sampler] = {}
        self._updates: dict[str, int] = {}
        self.add_channel("main", sampler or Sampler())
        self.add_channel("uniform", Sampler())
        if actor_sampler is not None or actor_goals is not None:
            self.add_channel("actor", actor_sampler or Sampler())

        scoring = as_task(_NO_TASK if task is None else task)
        scoring = TrainingTask(scoring, gamma, shaping=shaping) if shaping else scoring
        stages = relay, mirrors, transform, augment
        self._side_builder = plain = BatchBuilder(self._store, scoring, gamma, n_step, reward_scale, *stages)
        self._builder = replace(plain, second_goals=second_goals, sequence=sequence, averages=self._averages)

    def __len__(self) -> int:
        """The number of transitions that can be sampled, which are those of finished episodes."""
        return len(self._store)

    @property
    def open_rows(self) -> int:
        """The number of transitions that wait for their episode to end."""
        return sum(map(len, self._open.values()))

    @property
    def ids(self) -> range:
        """The ids of the stored transitions, oldest first. An id is never used twice."""
        return range(self._store.start, self._store.stop)

    @staticmethod
    def bytes_needed(capacity: int, example: Episode, pixels: Pixels | None = None) -> int:
        """The memory of a full buffer of episodes like `example`. Priorities add 10 bytes a transition."""
        return Store(capacity, pixels).bytes_needed(example)

    def add_channel(self, name: str, sampler: Sampler) -> None:
        """Add a further sampler over the same transitions, with its own priorities."""
        require(name not in self._samplers, f"The channel '{name}' exists already. Choose another name.")
        self._attach(f"{name} sampler", sampler, Sampler)
        self._samplers[name], self._updates[name] = sampler, 0
        for ids, episode in self._store.episodes():
            sampler.added(ids, episode)

    def _attach(self, name: str, stage: Stage, kind: type[Stage]) -> None:
        found, task = type(stage).__name__, self._given_task
        require(isinstance(stage, kind), f"The {name} must derive from herl.replay.{kind.__name__}: {found}.")
        if task is None and stage.needs_task:
            advice = "Choose another, or give a task."
            raise InputError(f"The {name} ({found}) works on goals, and this task has none. {advice}")
        stage.attach(self._store, _NO_TASK if task is None else task, self._averages)
        self._stages[name] = stage

    # Storing

    def add_vector_step(self, state: State, action: Array, step: Step) -> None:
        """Add what followed `action` [N, ...] in `state` [N, ...]. It is stored when its episode ends."""
        self._assembler("vector").add(state, action, step, self._layout())

    def add_episodes(self, episodes: Iterable[Episode]) -> Array:
        """Store all of the episodes or, if one is bad, none. Returns their transition ids."""
        layout, checked = self._layout(), []
        for given in episodes:
            episode, layout = Store.checked(given, layout)
            checked.append(episode)
        return self._store_all(checked, layout)

    def add_episode(self, episode: Episode, priority: Any = None) -> Array:
        """Store an episode and return its ids [T]. `priority`, one or [T], stands in for a first TD error."""
        episode, layout = Store.checked(episode, self._layout())
        return self._store_all([episode], layout, priority)

    def add_transitions(
        self,
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any,
        terminated: Any = None,
        truncated: Any = None,
        extras: Extras | None = None,
        priority: Any = None,
    ) -> Array:
        """Store flat arrays [n, ...] of transitions, all or none, and return their ids [n].

        Neighbours form an episode while one's next state is the other's state and neither flag is set.
        So independent transitions become episodes of one step.
        """
        arrays = state, action, reward, next_state, [terminated, truncated], extras or {}
        return self._store_all(*adapters.split_transitions(*arrays, self._layout()), priority)

    def _store_all(self, episodes: list[Episode], layout: Layout, priority: Any = None) -> Array:
        """Everything that can refuse an episode runs before the first one is stored."""
        first, lengths = self._store.stop, [len(episode.reward) for episode in episodes]
        require(max(lengths, default=0) <= self.capacity, TOO_LONG)
        priorities = None if priority is None else adapters.as_priorities(priority, sum(lengths))
        for episode in episodes:
            for stage in self._stages.values():
                stage.check(episode)
        outcomes = [self._builder.task.goal_free_outcome(episode) for episode in episodes]
        for episode, (bonus, crashed) in zip(episodes, outcomes, strict=True):
            ids = self._store.add(episode, layout, bonus, crashed)
            for stage in self._stages.values():
                stage.added(ids, episode)
        ids = np.arange(first, self._store.stop)
        if priorities is not None:
            self._prioritize(ids, priorities)
        return ids

    def add(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        terminated: bool = False,
        truncated: bool = False,
        extras: Extras | None = None,
        env: int = 0,
        priority: float | None = None,
    ) -> None:
        """Add one step of environment number `env`. `priority` stands in for a first TD error.

        A state is a `State`, a goal environment's dict, or a bare observation if there are no goals.
        """
        step = adapters.as_vector_step(state, action, reward, next_state, terminated, truncated, extras or {})
        priorities = None if priority is None else adapters.as_priorities(priority, 1)
        assembler = self._assembler(str(env))
        assembler.add(*step, self._layout())
        if priorities is not None and len(assembler):
            self._open_priorities.setdefault(str(env), {})[len(assembler) - 1] = priorities.item()
        elif priorities is not None:
            self._prioritize(np.array([self._store.stop - 1]), priorities)

    def close_open_episodes(self) -> None:
        """Store the unfinished episodes as truncated, so that the next steps begin new ones."""
        for assembler in self._open.values():
            assembler.close()

    def _store_assembled(self, source: str, episodes: list[Episode]) -> None:
        ids = self.add_episodes(episodes)
        if waiting := self._open_priorities.pop(source, None):
            self._prioritize(ids[list(waiting)], np.array(list(waiting.values())))

    def _prioritize(self, ids: Array, priorities: Array) -> None:
        live = ids >= self._store.start
        for sampler in self._samplers.values():
            if sampler.wants_errors and live.any():
                sampler.update(ids[live], priorities[live])

    def _assembler(self, source: str) -> EpisodeAssembler:
        if source not in self._open:
            self._open[source] = EpisodeAssembler(partial(self._store_assembled, source), self.capacity)
        return self._open[source]

    def _layout(self) -> Layout:
        return self._store.layout or next((each.layout for each in self._open.values() if each.layout), {})

    # Sampling

    def sample(
        self,
        batch_size: int,
        count: int | None = None,
        *,
        channel: str | None = None,
        beta: float | None = None,
    ) -> Batch:
        """One batch [B], or a block [count, B] of batches. `beta` overrides the sampler's schedule."""
        self._require_rows(batch_size=batch_size, count=1 if count is None else count)
        require(beta is None or 0 <= beta <= 1, "beta must be in [0, 1].")
        channel = self._channel(channel)
        sampler, builder, random = self._samplers[channel], self._builder, self._random
        updates = np.arange(self._updates[channel], self._updates[channel] + (count or 1))
        # The subtask's transitions come last in each batch, and the selector does not see them.
        reserved = builder.subtask.count(batch_size) if builder.subtask else 0
        kept = batch_size - reserved
        candidates = self._selector.candidates(kept) if self._selector else kept

        request = Request(self._window.starts(updates), candidates + reserved, updates, random, beta)
        ids, weight = sampler.checked_draw(request)
        rows = self._store.rows(ids.ravel())
        goals, original = (self._actor_goals if channel == "actor" else self._goals).draw(rows, random)
        if self._selector:
            schedule = self._updates["main"] + np.arange(len(updates))  # One schedule serves every channel.
            index = self._selector.keep(rows, goals, candidates, kept, schedule, random)
            if sampler.wants_errors:
                sampler.rejected(np.delete(rows.ids, index))
            rows, goals = rows.select(index), goals.take(index, axis=0)
            original, weight = original.take(index), weight.take(index)

        if self._symmetry_updates is not None and updates[0] >= self._symmetry_updates:
            builder = replace(builder, mirrors=None)
        shape = (batch_size,) if count is None else (count, batch_size)
        batch = builder.build(Draw(rows, goals, original, weight.reshape(shape)), random)
        self._updates[channel] += len(updates)
        return batch

    def sample_unselected(self, size: int) -> Batch:
        """[size] uniform relabelled transitions, for a normalizer. It has no effect on later batches."""
        self._require_rows(size=size)
        ids = self._side_random.integers(self._store.start, self._store.stop, size)
        return self._side_batch(ids, self._side_builder)

    def sample_advised(self, batch_size: int, count: int, advise: Callable[[State], Array]) -> Batch:
        """[count, B] uniform relabelled states with a teacher's actions. It sees them before `augment`."""
        ids = self._side_random.integers(self._store.start, self._store.stop, (count, batch_size))
        builder = replace(self._builder, augment=None, second_goals=None, averages=None)
        block, augment = self._side_batch(ids, builder), self._builder.augment
        action = advise(State(*(part.reshape(-1, part.shape[-1]) for part in block.state)))
        block = replace(block, action=action.reshape(block.action.shape).astype(np.float32))
        return augment(block, self._side_random) if augment else block

    def expand(self, episode: Episode, copies: int, rows: int | None = None) -> Batch:
        """Store an episode and return relabelled copies of it [copies, T], or of `rows` random steps.

        Steps are drawn with replacement only if the episode has fewer than `rows`.
        """
        _require_counts(copies=copies, rows=1 if rows is None else rows)
        ids = np.tile(self.add_episode(episode), (copies, 1))
        if rows is not None:
            random, enough = self._side_random, rows <= ids.shape[1]
            ids = random.permuted(ids, axis=1)[:, :rows] if enough else random.choice(ids[0], (copies, rows))
            ids.sort(axis=1)
        return self._side_batch(ids, replace(self._side_builder, subtask=None, mirrors=None))

    def _side_batch(self, ids: Array, builder: BatchBuilder) -> Batch:
        rows, weight = self._store.rows(ids.ravel()), np.ones(ids.shape, np.float32)
        goals, original = self._goals.draw(rows, self._side_random)
        return builder.build(Draw(rows, goals, original, weight), self._side_random)

    def _require_rows(self, **counts: int) -> None:
        _require_counts(**counts)
        require(len(self), "No episode has ended yet, so nothing can be sampled. Wait for len(buffer) > 0.")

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

        Transitions that have left the buffer since are skipped.
        """
        sampler, sequence = self._samplers[self._channel(channel)], self._builder.sequence
        if not sampler.wants_errors:
            return
        ids, errors = as_array("ids", ids), as_array("errors", errors)
        needed = (*ids.shape, sequence.length) if sequence else ids.shape
        require(errors.shape == needed, f"The errors have shape {errors.shape}, but these ids need {needed}.")
        require(np.isfinite(errors).all(), "A TD error is NaN or infinite. The critic has probably diverged.")
        if ids.dtype.kind not in "iu" or ids.max(initial=0) >= self._store.stop:
            raise InputError("These are not ids of this buffer's transitions. Pass the batch's `ids`.")
        live = ids >= self._store.start
        ids, errors = ids[live].astype(np.int64, copy=False), np.abs(errors[live], dtype=np.float64)
        if len(ids):
            sampler.update(ids, sequence.error(self._store.rows(ids), errors) if sequence else errors)

    def metrics(self) -> dict[str, float]:
        """Averages since the last call, and the number of transitions."""
        return self._averages.report() | {"replay/rows": float(len(self))}

    # Reading, clearing and saving

    def read(self, ids: Any) -> Batch:
        """Single steps [...] as they were stored. `read(buffer.ids)` is everything, in time order."""
        ids = as_array("ids", ids)
        require(self._store.holds(ids), f"Give ids of stored transitions, which are now {self.ids}.")
        return self._builder.as_stored(ids.astype(np.int64))

    def export(self, shuffle: bool = False) -> Batch:
        """Every stored transition, in time order or shuffled."""
        self._require_rows()
        ids = np.arange(self._store.start, self._store.stop)
        return self.read(self._side_random.permutation(ids) if shuffle else ids)

    def episodes(self) -> Iterator[Episode]:
        """Copies of the stored episodes, oldest first. Do not add to the buffer meanwhile."""
        return (episode for _, episode in self._store.episodes())

    def clear(self) -> None:
        """Forget all transitions, open episodes, priorities and pools. Schedules run on."""
        self._store.clear()
        self._open, self._open_priorities = {}, {}
        for stage in self._stages.values():
            stage.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        serialization.write(path, FORMAT, self.state_dict(copy=False))

    def load(self, path: str | os.PathLike[str]) -> None:
        self.load_state_dict(serialization.read(path, FORMAT))

    def state_dict(self, copy: bool = True) -> StateDict:
        """Everything that decides later batches. Without `copy`, it is valid only until the next addition."""
        setup = {"capacity": self.capacity, "task": "absent" if self._given_task is None else "given"}
        return {
            "setup": {name: type(stage).__name__ for name, stage in self._stages.items()} | setup,
            "store": self._store.state_dict(copy),
            "stages": {name: stage.state_dict() for name, stage in self._stages.items()},
            "open": {source: each.state_dict() for source, each in self._open.items() if len(each)},
            "open_priorities": {source: dict(each) for source, each in self._open_priorities.items() if each},
            "updates": dict(self._updates),
            "averages": {name: list(total) for name, total in self._averages.totals.items()},
            "random": [random.bit_generator.state for random in (self._random, self._side_random)],
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Continue from the state of a buffer with the same capacity and classes of stages."""
        require(isinstance(state, Mapping) and "setup" in state, "This is not the state of a replay buffer.")
        previous = self.state_dict(copy=False)
        here, there = previous["setup"], state["setup"]
        for name in here | there:
            difference = f"{name} is {here.get(name)} here and {there.get(name)} there"
            require(here.get(name) == there.get(name), f"Build this buffer like the saved one: {difference}.")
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
        self._open_priorities = {key: dict(each) for key, each in state.get("open_priorities", {}).items()}
        self._updates = dict(state["updates"])
        self._averages.totals = {name: tuple(total) for name, total in state["averages"].items()}
        self._random.bit_generator.state, self._side_random.bit_generator.state = state["random"]


def _require_counts(**counts: object) -> None:
    for name, value in counts.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
