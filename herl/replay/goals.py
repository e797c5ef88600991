"""Relabelling: which goal each transition is replayed under (Andrychowicz et al. 2017)."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval
from numpy.random import Generator

from herl.core import Array, Episode, GoalTask, InputError, StateDict, require
from herl.core.ranges import GREATEST, Count, Weight, checks_ranges
from herl.replay.store import Averages, Ring, Rows, Stage, Store, below

GoalStrategy = Callable[[Store, Rows, Generator], Array]
"""Returns new goals [R, G] for R transitions. `GoalMixture` describes the ones below."""
GoalSource = Callable[[int, Generator], tuple[Array, Array]]
"""Given the number of transitions, returns the indices [n] that it takes over and their goals [n, G]."""
LEAST_PARTWAY_SHARE = 0.03


def future_states(rows: Rows, random: Generator) -> Array:
    """[R] the ids of states that are uniform over the rest of each transition's episode."""
    return rows.final - below(rows.final - rows.state, len(rows.ids), random)


def any_states(store: Store, count: int, random: Generator) -> Array:
    """[count] the ids of states that are uniform over the whole store."""
    return store.state_ring.start + below(len(store.state_ring), count, random)


def future_goals(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(future_states(rows, random))


def final_goals(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(rows.final)


def episode_goals(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(rows.first + below(rows.final - rows.first + 1, len(rows.ids), random))


def random_goals(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(any_states(store, len(rows.ids), random))


def desired_goals(store: Store, rows: Rows, random: Generator) -> Array:
    return store.desired(any_states(store, len(rows.ids), random))


def partway_goals(store: Store, rows: Rows, random: Generator) -> Array:
    here = store.achieved(rows.state)
    share = LEAST_PARTWAY_SHARE ** random.random((len(here), 1), np.float32)
    return here + share * (desired_goals(store, rows, random) - here)


def geometric_goals(store: Store, rows: Rows, random: Generator, horizon: float) -> Array:
    steps = random.geometric(1 / horizon, len(rows.ids))
    return store.achieved(np.minimum(rows.state + steps, rows.final))


class TaskPools(Stage):
    """Keeps a pool of each task's newest achieved goals. Pools hold copies, so buffers can share them."""

    def __init__(self, key: str | None, task_of: Callable[..., Any] | None, size: int, min_size: int) -> None:
        require(key is None or task_of is None, "Name the task by task_key or by task_of, not both.")
        require(min_size <= size, "Goal pools need min_pool_size <= pool_size.")
        self.key, self.task_of, self.size, self.min_size = key, task_of, size, min_size
        self.numbers: dict[str, int] = {}
        self.pools: list[Ring] = []

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        # This does not call `clear`, which would empty pools that another buffer has filled.
        self.store, self._task_numbers = store, Ring(store.capacity)

    def draw(self, store: Store, rows: Rows, random: Generator) -> Array:
        goals, numbers = episode_goals(store, rows, random), self._task_numbers.take("task", rows.ids)
        for number in np.unique(numbers):
            if len(pool := self.pools[number]) >= self.min_size:
                (index,) = (numbers == number).nonzero()
                goals[index] = pool.take("goal", pool.start + below(len(pool), len(index), random))
        return goals

    def check(self, episode: Episode) -> None:
        self._task_name(episode)

    def _task_name(self, episode: Episode) -> str:
        if self.key is None:
            return str(self.task_of(episode)) if self.task_of else ""
        cause = f"The task_key '{self.key}' is not among the stored extras {sorted(episode.extras)}"
        require(self.key in episode.extras, f"{cause}. Store that info field with each step.")
        return str(episode.extras[self.key][0].tolist())

    def added(self, ids: Array, episode: Episode) -> None:
        number = self.numbers.setdefault(self._task_name(episode), len(self.numbers))
        if number == len(self.pools):
            self.pools.append(Ring(self.size))
        goals = episode.states.achieved_goal[-self.size :].astype(self.store.layout["achieved_goal"][1])
        self.pools[number].append({"goal": goals})
        self._task_numbers.append({"task": np.full(len(ids), number, np.int32)})

    def clear(self) -> None:
        # The tasks keep their numbers, because another buffer's transitions may refer to them.
        self.pools[:] = [Ring(self.size) for _ in self.pools]

    def state_dict(self) -> StateDict:
        pools = {"names": list(self.numbers), "rings": [pool.state_dict() for pool in self.pools]}
        return {"pools": pools, "tasks": self._task_numbers.state_dict()}

    def load_state_dict(self, state: StateDict) -> None:
        require("tasks" in state, "The saved buffer has no task pools. Load it with its own goal mixture.")
        self._task_numbers.load_state_dict(state["tasks"])
        self.numbers.clear()
        self.numbers.update({name: number for number, name in enumerate(state["pools"]["names"])})
        self.pools[:] = [Ring(self.size) for _ in self.numbers]
        for pool, saved in zip(self.pools, state["pools"]["rings"], strict=True):
            pool.load_state_dict(saved)


class GoalMixture(Stage):
    """Each transition draws one strategy, with these relative weights, and that strategy gives its goal.

    Args:
        original: Keep the goal that the transition was collected under.
        future: A goal achieved later in the episode.
        final: The goal achieved at the end of the episode.
        episode: A goal achieved at any time in the episode.
        desired: A goal that was desired at any time in the buffer.
        task: A goal achieved in any episode of the same task, or as `episode` while the task has few goals.
        custom: The weight of `strategy`.
        strategy: Your own function (store, rows, random) -> goals [R, G].
        replay_k: Sets `original` so that original : relabelled = 1 : k.
        jitter: Move relabelled goals uniformly within a ball of this radius.
        task_key: The extras column whose first entry names an episode's task.
        task_of: Or a function from an episode to that name. With neither, there is one task.
        pool_size: How many goals each task keeps.
        min_pool_size: How many goals a task needs before they are used.
        geometric: A goal achieved a geometrically distributed number of steps later, or else at the end.
        horizon: The mean number of steps to a `geometric` goal.
        random: A goal achieved at any time in the buffer.
        partway: A point on the line from the achieved goal to a `desired` one, at a log-uniform share of the
            way. Unlike a future goal, it is near whether or not the action was good.
    """

    @checks_ranges
    def __init__(
        self,
        original: Weight = 0.0,
        future: Weight = 0.0,
        final: Weight = 0.0,
        episode: Weight = 0.0,
        desired: Weight = 0.0,
        task: Weight = 0.0,
        custom: Weight = 0.0,
        strategy: GoalStrategy | None = None,
        replay_k: Weight | None = None,
        jitter: Weight = 0.0,
        task_key: str | None = None,
        task_of: Callable[..., Any] | None = None,
        pool_size: Annotated[int, Interval(ge=1, le=100_000_000)] = 100_000,
        min_pool_size: Count = 100,
        geometric: Weight = 0.0,
        horizon: Annotated[float, Interval(ge=1, le=GREATEST)] = 20.0,
        random: Weight = 0.0,
        partway: Weight = 0.0,
    ) -> None:
        require(bool(custom) == (strategy is not None), "Give a strategy and its custom weight together.")
        require(not custom or callable(strategy), "A goal strategy must be a function (store, rows, random).")
        self.jitter, self._pools = jitter, TaskPools(task_key, task_of, pool_size, min_pool_size)
        self._uses_pools, self._memory = task > 0, Stage()
        self.source: GoalSource | None = None
        """Replaces some goals after the strategies, unless nothing is relabelled. They are not jittered."""
        given = [
            (future_goals, future),
            (final_goals, final),
            (episode_goals, episode),
            (desired_goals, desired),
            (self._pools.draw, task),
            (strategy, custom),
            (partial(geometric_goals, horizon=horizon), geometric),
            (random_goals, random),
            (partway_goals, partway),
        ]
        weights = [(each, weight) for each, weight in given if each and weight]
        require(weights or not replay_k, "replay_k needs a strategy to relabel with, such as future=1.")
        if replay_k is not None:
            original = sum(weight for _, weight in weights) or 1.0
            weights = [(each, weight * replay_k) for each, weight in weights]
        total = original + sum(weight for _, weight in weights)
        require(total, "The goal weights sum to zero. Give at least one, such as future=0.8.")
        self._original_share = original / total
        self._shares = [(each, weight / total) for each, weight in weights if weight]
        self.needs_task = bool(self._shares)

    def share_pools(self, other: "GoalMixture") -> None:
        """Fill and use the task pools of another mixture. Call this before adding episodes."""
        require(not hasattr(self, "store") or not len(self.store), "Share pools before adding episodes.")
        own, shared = self._pools, other._pools
        own.numbers, own.pools, own.size = shared.numbers, shared.pools, shared.size

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        super().attach(store, task, averages)
        # From here on, the buffer's events reach the pools. A mixture without them remembers nothing.
        if self._uses_pools:
            self._memory = self._pools
            self._pools.attach(store, task, averages)

    def draw(self, rows: Rows, random: Generator) -> tuple[Array, Array]:
        """Goals [R, G], and [R] whether each is the transition's original one."""
        # Where goals stand still, one state per episode serves all its transitions and stays in the cache.
        goals = self.store.desired(rows.state if self.store.has_moving_goals else rows.first)
        choice, high = random.random(len(goals)), self._original_share
        original = taken = choice < high
        for strategy, share in self._shares:
            high += share
            before, taken = taken, choice < high
            (index,) = (taken ^ before).nonzero()
            if len(index):
                drawn, shape = np.asarray(strategy(self.store, rows.select(index), random)), goals.shape[1:]
                if drawn.shape != index.shape + shape:
                    raise InputError(f"A goal strategy gave shape {drawn.shape}, not {index.shape + shape}.")
                goals[index] = drawn + self._offsets(drawn.shape, random) if self.jitter else drawn
        if self.source and self.needs_task:
            index, drawn = self.source(len(goals), random)
            if len(index):
                goals[index], original[index] = drawn, False
        return goals, original

    def _offsets(self, shape: tuple[int, ...], random: Generator) -> Array:
        # Dropping two coordinates of a uniform point on a sphere leaves a uniform point in the ball.
        normal = random.standard_normal((shape[1] + 2, shape[0]), np.float32)
        return (normal[2:] * (self.jitter / np.sqrt(np.square(normal).sum(axis=0)))).T

    def check(self, episode: Episode) -> None:
        is_float = episode.states.achieved_goal.dtype.kind == "f"
        require(is_float or not self.jitter, "Goals that are integers cannot be jittered. Set jitter to 0.")
        self._memory.check(episode)

    def added(self, ids: Array, episode: Episode) -> None:
        self._memory.added(ids, episode)

    def clear(self) -> None:
        self._memory.clear()

    def state_dict(self) -> StateDict:
        return self._memory.state_dict()

    def load_state_dict(self, state: StateDict) -> None:
        self._memory.load_state_dict(state)
