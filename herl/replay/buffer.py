"""The replay buffer: store -> window -> sampler -> goals -> selector -> returns -> Batch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from herl.core import serialization
from herl.core.types import Array, Batch, Episode, Extras, GoalTask, State, StateDict, Step
from herl.errors import InputError, require, suggest
from herl.replay.batches import Augment, BatchBuilder, Draw, Transform
from herl.replay.goals import GoalMixture
from herl.replay.goals.cher import Selector
from herl.replay.goals.relay import Relay
from herl.replay.samplers import Request, Sampler
from herl.replay.samplers.windows import Window
from herl.replay.sequences import Sequences
from herl.replay.stage import Averages, Stage
from herl.replay.store import Store
from herl.replay.store import columns as fields
from herl.replay.store.episodes import EpisodeAssembler, split_episodes
from herl.replay.store.pixels import Pixels
from herl.replay.symmetry import Mirrors
from herl.structure import Symmetry
from herl.tasks.function import FunctionTask
from herl.tasks.modifiers import Shaped
from herl.tasks.task import as_task


def _from_1(state: StateDict) -> None:
    """Version 2 may hold `Pieces`, and the priorities of open episodes. Neither is required."""


FORMAT = serialization.Format("replay buffer", [_from_1])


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
        sampler: Which transitions it holds. By default, uniform ones.
        actor_sampler: The sampler of the channel "actor". The channel "uniform" always exists.
        goals: Which goals they get. By default 80% future and 20% original, if there is a task.
        actor_goals: Draws the goals of the channel "actor" instead.
        second_goals: Draws the goals of `Batch.second`.
        selector: Keeps the best of more transitions than are needed.
        relay: Gives some transitions a goal for the effector.
        symmetries: Each reflects a random half of the transitions.
        symmetry_updates: They stop after this many batches. By default, never.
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
        second_goals: GoalMixture | None = None,
        selector: Selector | None = None,
        relay: Relay | None = None,
        symmetries: Sequence[Symmetry] = (),
        transform: Transform | None = None,
        augment: Augment | None = None,
        sequence: Sequences | None = None,
        seed: int = 0,
        symmetry_updates: int | None = None,
        actor_goals: GoalMixture | None = None,
        pixels: Pixels | None = None,
    ) -> None:
        _require_count("capacity", capacity)
        _require_count("n_step", n_step)
        require(0 <= gamma <= 1, f"gamma must be in [0, 1], not {gamma}.")
        require(task or not shaping, "shaping needs goals, and this task has none. Set it to 0.")
        # Without a task, all of a reward is bonus and every termination is a crash.
        self._given_task = FunctionTask(_no_reward) if task is None else task
        self._task = Shaped(as_task(self._given_task), shaping) if shaping else as_task(self._given_task)
        self._store, self._gamma, self._symmetry_updates = Store(capacity, pixels), gamma, symmetry_updates
        self._stages: dict[str, Stage] = {}
        self._open: dict[str, EpisodeAssembler] = {}
        self._open_priorities: dict[str, dict[int, float]] = {}
        """Those given to `add`, by environment and by step of its open episode."""
        self._averages, self._has_task = Averages(), task is not None
        self._window, self._selector = window or Window(), selector
        self._goals = goals or GoalMixture(original=1, future=4 if self._has_task else 0)
        self._actor_goals = actor_goals or self._goals
        augmentation = Mirrors(symmetries) if symmetries else None
        for name, stage, kind in [
            ("window", self._window, Window),
            ("goals", self._goals, GoalMixture),
            ("actor_goals", actor_goals, GoalMixture),
            ("second_goals", second_goals, GoalMixture),
            ("selector", selector, Selector),
            ("relay", relay, Relay),
            ("symmetries", augmentation, Mirrors),
        ]:
            if stage is not None:
                self._attach(name, stage, kind)
        self._samplers: dict[str, Sampler] = {}
        self._updates: dict[str, int] = {}
        self.add_channel("main", sampler or Sampler())
        self.add_channel("uniform", Sampler())
        if actor_sampler is not None or actor_goals is not None:
            self.add_channel("actor", actor_sampler or Sampler())
        self._plain_builder = BatchBuilder(
            self._store, self._task, gamma, n_step, reward_scale, relay, augmentation, transform, augment
        )
        self._builder = replace(
            self._plain_builder, second_goals=second_goals, sequence=sequence, averages=self._averages
        )
        # Looking at the data has a stream of its own, so it does not change what is trained on.
        self._random, self._side_random = np.random.default_rng(seed).spawn(2)

    def __len__(self) -> int:
        """The transitions that can be sampled: those of finished episodes."""
        return len(self._store)

    @property
    def capacity(self) -> int:
        return self._store.capacity

    @property
    def open_rows(self) -> int:
        """The transitions that wait for their episode to end."""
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
        stage.attach(self._store, self._given_task, self._averages)
        self._stages[name] = stage

    # Storing

    def add_episodes(self, episodes: Iterable[Episode]) -> Array:
        """Store all of the episodes or, if one is bad, none. Returns their transition ids."""
        layout, valid = self._layout(), []
        for given in episodes:
            episode, layout = self._store.validate(given, layout)
            valid.append(episode)
        return self._add_valid(valid, layout)

    def _add_valid(self, episodes: Iterable[Episode], layout: fields.Layout) -> Array:
        accepted, first = [], self._store.stop
        for episode in episodes:
            self._store.require_room(len(episode.reward))
            for stage in self._stages.values():
                stage.check(episode)
            accepted.append((episode, self._task.goal_free_outcome(episode)))
        for episode, outcome in accepted:
            ids = self._store.append(episode, layout, *outcome)
            for stage in self._stages.values():
                stage.added(ids, episode)
        return np.arange(first, self._store.stop)

    def add_vector_step(self, state: State, action: Array, step: Step) -> None:
        """Add what followed `action` [N, ...] in `state` [N, ...]. It is stored when its episode ends."""
        self._assembler("vector").add(state, action, step, self._layout())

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
        before, after = (fields.one_state(each) for each in (state, next_state))
        rows = {name: value[None] for name, value in fields.row_columns(action, reward, extras or {}).items()}
        named = {"terminated": terminated, "truncated": truncated}
        flags = [
            fields.as_array(name, False if flag is None else flag).ravel() for name, flag in named.items()
        ]
        step = Step(after, after, rows["reward"], flags[0], flags[1], flags[0], fields.group(rows, "extras."))
        source, first = str(env), self._store.stop
        assembler = self._assembler(source)
        given = {} if priority is None else {len(assembler): _priorities(priority, 1).item()}
        assembler.add(before, rows["action"], step, self._layout())
        self._open_priorities.setdefault(source, {}).update(given)
        self._apply_open_priorities(source, first)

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
        rows = fields.row_columns(action, reward, extras or {})
        count = rows["reward"].size
        before, after = (
            fields.state_columns(fields.as_state(each, (count,))) for each in (state, next_state)
        )
        layout = self._layout() or fields.describe(before | rows)
        for states in before, after:
            fields.check(layout, states, rows, count, count)
        terminated, truncated = (
            np.zeros(count, bool) if flags is None else fields.as_flags(name, flags, (count,))
            for name, flags in (("terminated", terminated), ("truncated", truncated))
        )
        priorities = None if priority is None else _priorities(priority, count)
        ids = self._add_valid(split_episodes(before, rows, after, terminated, truncated, layout), layout)
        if priorities is not None:
            self._prioritize(ids, priorities)
        return ids

    def close_open_episodes(self) -> None:
        """Store the unfinished episodes as truncated, so that the next steps begin new ones."""
        for source, assembler in self._open.items():
            first = self._store.stop
            assembler.close()
            self._apply_open_priorities(source, first)

    def _apply_open_priorities(self, source: str, first: int) -> None:
        """The oldest open steps of this source have just been stored, with the ids from `first` on."""
        stored, waiting = self._store.stop - first, self._open_priorities.get(source)
        if stored and waiting:
            due = [step for step in waiting if step < stored]
            self._prioritize(first + np.array(due, np.int64), np.array([waiting.pop(step) for step in due]))
            self._open_priorities[source] = {step - stored: priority for step, priority in waiting.items()}

    def _prioritize(self, ids: Array, priorities: Array) -> None:
        live = ids >= self._store.start
        for sampler in self._samplers.values():
            if sampler.wants_errors and live.any():
                sampler.update(ids[live], priorities[live])

    def _assembler(self, source: str) -> EpisodeAssembler:
        if source not in self._open:
            self._open[source] = EpisodeAssembler(self.add_episodes, self.capacity)
        return self._open[source]

    def _layout(self) -> fields.Layout:
        return self._store.layout or next((each.layout for each in self._open.values() if each.layout), {})

    def add_episode(self, episode: Episode, priority: Any = None) -> Array:
        """Store an episode and return its ids [T]. `priority`, one or [T], stands in for a first TD error."""
        if priority is None:
            return self.add_episodes([episode])
        episode, _ = self._store.validate(episode, self._layout())
        priorities = _priorities(priority, len(episode.reward))
        ids = self.add_episodes([episode])
        self._prioritize(ids, priorities)
        return ids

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
        self._require_rows(batch_size)
        if count is not None:
            _require_count("count", count)
        require(beta is None or 0 <= beta <= 1, "beta must be in [0, 1].")
        channel = self._channel(channel)
        sampler, random = self._samplers[channel], self._random
        updates = np.arange(self._updates[channel], self._updates[channel] + (count or 1))
        # The subtask's transitions come last, and the selector does not see them.
        reserved = self._builder.subtask.count(batch_size) if self._builder.subtask else 0
        kept = batch_size - reserved
        candidates = self._selector.candidates(kept) if self._selector else kept
        request = Request(self._window.starts(updates), candidates + reserved, updates, random, beta)
        ids, weight = sampler.draw(request)
        self._require_drawn(ids, request, sampler)
        weight = np.ones(ids.shape, np.float32) if weight is None else weight.astype(np.float32, copy=False)
        rows = self._store.rows(ids.ravel())
        goals = self._actor_goals if channel == "actor" else self._goals
        draw = Draw(rows, *goals.draw(rows, random), weight)
        if self._selector:
            draw = self._select(self._selector, draw, candidates, kept, sampler)
        shape = (batch_size,) if count is None else (count, batch_size)
        builder = self._builder
        if self._symmetry_updates is not None and updates[0] >= self._symmetry_updates:
            builder = replace(builder, symmetries=None)
        batch = builder.build(draw._replace(weight=draw.weight.reshape(shape)), random)
        self._updates[channel] += len(updates)
        return batch

    def _select(self, selector: Selector, draw: Draw, candidates: int, kept: int, sampler: Sampler) -> Draw:
        """Keep the best of the first `candidates` transitions of each batch, and all that follow them."""
        rows, goals, original, weight, _ = draw
        places = np.arange(weight.size).reshape(weight.shape)
        offered, rest = places[:, :candidates], places[:, candidates:]
        updates = self._updates["main"] + np.arange(len(places))  # One schedule serves every channel.
        chosen = selector.select(
            rows.select(offered), goals.take(offered, axis=0), kept, updates, self._random
        )
        index = np.concatenate([chosen + places[:, :1], rest], axis=1).ravel()
        if sampler.wants_errors:
            sampler.rejected(np.delete(rows.ids, index))
        return Draw(rows.select(index), goals.take(index, axis=0), original.take(index), weight.take(index))

    def _require_drawn(self, ids: Array, request: Request, sampler: Sampler) -> None:
        """The store would read another transition, or unwritten memory, for an id that is not live."""
        shape, live = (len(request.starts), request.size), self.ids
        if (
            ids.shape != shape
            or ids.dtype.kind not in "iu"
            or ids.min() < live.start
            or ids.max() >= live.stop
        ):
            raise InputError(
                f"{type(sampler).__name__}.draw must return integer ids of shape {shape} within {live}, "
                f"not {ids.dtype} ones of shape {ids.shape} from {ids.min()} to {ids.max()}."
            )

    def sample_unselected(self, size: int) -> Batch:
        """[size] uniform relabelled transitions, for a normalizer. It has no effect on later batches."""
        self._require_rows(size)
        return self._side_batch(self._side_random.integers(self._store.start, self._store.stop, size))

    def expand(self, episode: Episode, copies: int, rows: int | None = None) -> Batch:
        """Store an episode and return relabelled copies of it [copies, T], or of `rows` random steps.

        Steps are drawn with replacement only if the episode has fewer than `rows`.
        """
        _require_count("copies", copies)
        if rows is not None:
            _require_count("rows", rows)
        ids = np.tile(self.add_episode(episode), (copies, 1))
        if rows is not None:
            random, enough = self._side_random, rows <= ids.shape[1]
            ids = random.permuted(ids, axis=1)[:, :rows] if enough else random.choice(ids[0], (copies, rows))
            ids.sort(axis=1)
        return self._side_batch(ids, replace(self._plain_builder, subtask=None, symmetries=None))

    def _side_batch(self, ids: Array, builder: BatchBuilder | None = None) -> Batch:
        rows, random = self._store.rows(ids.ravel()), self._side_random
        draw = Draw(rows, *self._goals.draw(rows, random), np.ones(ids.shape, np.float32))
        return (builder or self._plain_builder).build(draw, random)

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

        Transitions that have left the buffer since are skipped.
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
            "These are not ids of this buffer's transitions. Pass the batch's `ids`.",
        )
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
        store, ids = self._store, fields.as_array("ids", ids)
        require(
            ids.size and ids.dtype.kind in "iu" and store.start <= ids.min() and ids.max() < store.stop,
            f"Give ids of stored transitions, which are now {self.ids}.",
        )
        ids = ids.astype(np.int64)
        states = store.rows(ids).state
        discount = np.float32(self._gamma) * ~store.column("terminated", ids)
        action, reward = store.column("action", ids), store.column("reward", ids)
        before, after, weight = store.state(states), store.state(states + 1), np.ones_like(reward)
        return Batch(ids, before, action, reward, discount, weight, after, extras=store.extras(ids))

    def episodes(self) -> Iterator[Episode]:
        """Copies of the stored episodes, oldest first. Do not add to the buffer meanwhile."""
        return map(self._store.episode, self._store.episode_starts().tolist())

    def export(self, shuffle: bool = False) -> Batch:
        """Every stored transition, in time order or shuffled."""
        self._require_rows(1)
        ids = np.arange(self._store.start, self._store.stop)
        return self.read(self._side_random.permutation(ids) if shuffle else ids)

    def clear(self) -> None:
        """Forget all transitions, open episodes, priorities and pools. Schedules run on."""
        self._store.clear()
        self._open.clear()
        self._open_priorities.clear()
        for stage in self._stages.values():
            stage.clear()

    def state_dict(self, copy: bool = True) -> StateDict:
        """Everything that decides later batches. Without `copy`, it is valid only until the next addition."""
        return {
            "setup": self._setup(),
            "store": self._store.state_dict(copy),
            "stages": {name: stage.state_dict() for name, stage in self._stages.items()},
            "open": {
                source: assembler.state_dict() for source, assembler in self._open.items() if len(assembler)
            },
            "open_priorities": {source: dict(each) for source, each in self._open_priorities.items() if each},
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
        previous = self.state_dict(copy=False)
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

    def _setup(self) -> StateDict:
        stages = {name: type(stage).__name__ for name, stage in self._stages.items()}
        return stages | {"capacity": self.capacity, "task": "given" if self._has_task else "absent"}

    def save(self, path: str | os.PathLike[str]) -> None:
        serialization.write(path, FORMAT, self.state_dict(copy=False))

    def load(self, path: str | os.PathLike[str]) -> None:
        self.load_state_dict(serialization.read(path, FORMAT))


def _no_reward(achieved: Array, goal: Array, extras: Extras) -> Array:
    return np.zeros(len(goal), np.float32)


def _priorities(given: Any, count: int) -> Array:
    priorities = fields.as_array("priority", given)
    require(priorities.shape in ((), (count,)), "Give one priority, or one for each transition.")
    require(
        priorities.dtype.kind != "U" and np.all((priorities >= 0) & (priorities < np.inf)),
        "A priority is NaN, infinite or negative. Give numbers of 0 or more.",
    )
    return np.full(count, priorities, np.float64)


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
