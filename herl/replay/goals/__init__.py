"""Which goal each transition is replayed under (Andrychowicz et al. 2017). The store is never altered."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from herl.core.types import Array, Episode, GoalTask, StateDict
from herl.errors import require
from herl.replay.goals.pools import TaskPools
from herl.replay.stage import Averages, Stage, below
from herl.replay.store import Rows, Store
from herl.replay.store.ring import Ring

NEAREST_SHARE = 0.03
"""The least share of the way at which a partway goal lies."""


def future_states(rows: Rows, random: Generator) -> Array:
    """[R] state ids, uniform over t + 1 .. T."""
    return rows.final - below(rows.final - rows.state, len(rows.ids), random)


def _future(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(future_states(rows, random))


def _final(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(rows.final)


def _episode(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(rows.first + below(rows.final - rows.first + 1, len(rows.ids), random))


def _desired(store: Store, rows: Rows, random: Generator) -> Array:
    return store.desired(store.state_ring.start + below(len(store.state_ring), len(rows.ids), random))


def _random(store: Store, rows: Rows, random: Generator) -> Array:
    return store.achieved(store.state_ring.start + below(len(store.state_ring), len(rows.ids), random))


def _partway(store: Store, rows: Rows, random: Generator) -> Array:
    here = store.achieved(rows.state)
    share = NEAREST_SHARE ** random.random((len(here), 1), np.float32)
    return here + share * (_desired(store, rows, random) - here)


class GoalMixture(Stage):
    """Each transition draws its strategy with these relative weights.

    Args:
        original: Keep the goal that the transition was collected under.
        future: A goal achieved later in the episode.
        final: The goal achieved at its end.
        episode: A goal achieved at any time in it.
        desired: A goal that was wanted at any time in the buffer.
        task: A goal achieved in any episode of the same task, or as `episode` while its pool is small.
        custom: The weight of `strategy(store, rows, random)`, which returns goals [R, G].
        replay_k: Sets `original` so that original : relabelled = 1 : k.
        jitter: Move relabelled goals uniformly within a ball of this radius.
        task_key: The extras column whose first entry names an episode's task.
        task_of: Or a function from an episode to that name. With neither, there is one task.
        pool_size: How many goals each task keeps.
        min_pool_size: How many it needs before they are used.
        geometric: A goal achieved a geometrically distributed number of steps later, or else at the end.
        horizon: The mean of that number.
        random: A goal achieved at any time in the buffer.
        partway: A point on the line from the achieved goal to a `desired` one, at a log-uniform share of the
            way. Unlike a future goal, it is near whether or not the action was good.
    """

    def __init__(
        self,
        original: float = 0.0,
        future: float = 0.0,
        final: float = 0.0,
        episode: float = 0.0,
        desired: float = 0.0,
        task: float = 0.0,
        custom: float = 0.0,
        strategy: Callable[..., Any] | None = None,
        replay_k: float | None = None,
        jitter: float = 0.0,
        task_key: str | None = None,
        task_of: Callable[..., Any] | None = None,
        pool_size: int = 100_000,
        min_pool_size: int = 100,
        geometric: float = 0.0,
        horizon: float = 20.0,
        random: float = 0.0,
        partway: float = 0.0,
    ) -> None:
        weights = [future, final, episode, desired, task, custom, geometric, random, partway]
        require(
            all(0 <= value < math.inf for value in (original, *weights, replay_k or 0, jitter)),
            "Goal weights, replay_k and jitter must be finite and not negative.",
        )
        if replay_k is not None:
            require(
                any(weights) or not replay_k, "replay_k needs a strategy to relabel with, such as future=1."
            )
            original, weights = sum(weights) or 1.0, [weight * replay_k for weight in weights]
        total = original + sum(weights)
        require(total > 0, "The goal weights sum to zero. Give at least one, such as future=0.8.")
        require(
            bool(custom) == (strategy is not None), "Give a goal strategy and its custom weight together."
        )
        require(task_key is None or task_of is None, "Name the task by task_key or by task_of, not both.")
        require(1 <= min_pool_size <= pool_size, "Goal pools need 1 <= min_pool_size <= pool_size.")
        require(1 <= horizon < math.inf, "The horizon of geometric goals must be at least 1 step.")
        self.horizon = horizon
        strategies = [_future, _final, _episode, _desired, self._same_task, self._custom]
        strategies += [self._geometric, _random, _partway]
        self._strategies = [(s, w / total) for s, w in zip(strategies, weights, strict=True) if w]
        self._original, self._strategy, self.jitter = original / total, strategy, jitter
        self.task_key, self._task_of, self.min_pool_size = task_key, task_of, min_pool_size
        self._pools, self._uses_pools = TaskPools(pool_size), task > 0
        self.needs_task = bool(self._strategies)
        self.curriculum: Callable[[int, Generator], tuple[Array, Array]] | None = None
        """From a number of transitions to the indices [n] that it takes over, and their goals [n, G]."""

    def share_pools(self, other: "GoalMixture") -> None:
        """Fill and use the task pools of another mixture. Call this before adding episodes."""
        require(not hasattr(self, "store") or not len(self.store), "Share pools before adding episodes.")
        self._pools = other._pools

    def draw(self, rows: Rows, random: Generator) -> tuple[Array, Array]:
        """Goals [R, G], and [R] whether each is the transition's original one."""
        # Where goals stand still, one state per episode serves all its transitions and stays in the cache.
        goals = self.store.desired(rows.state if self.store.has_moving_goals else rows.first)
        choice, high = random.random(len(goals)), self._original
        original = taken = choice < high
        for strategy, share in self._strategies:
            high += share
            before, taken = taken, choice < high
            (index,) = (taken ^ before).nonzero()
            if len(index):
                drawn = strategy(self.store, rows.select(index), random)
                goals[index] = drawn + self._offsets(drawn.shape, random) if self.jitter else drawn
        if self.curriculum and self.needs_task:
            index, drawn = self.curriculum(len(goals), random)
            if len(index):
                goals[index], original[index] = drawn, False
        return goals, original

    def _offsets(self, shape: tuple[int, ...], random: Generator) -> Array:
        # Dropping two coordinates of a uniform point on a sphere leaves a uniform point in the ball.
        normal = random.standard_normal((shape[1] + 2, shape[0]), np.float32)
        return (normal[2:] * (self.jitter / np.sqrt(np.square(normal).sum(axis=0)))).T

    def _geometric(self, store: Store, rows: Rows, random: Generator) -> Array:
        steps = random.geometric(1 / self.horizon, len(rows.ids))
        return store.achieved(np.minimum(rows.state + steps, rows.final))

    def _same_task(self, store: Store, rows: Rows, random: Generator) -> Array:
        tasks = self._tasks.take("task", rows.ids)
        return self._pools.redraw(_episode(store, rows, random), tasks, self.min_pool_size, random)

    def _custom(self, store: Store, rows: Rows, random: Generator) -> Array:
        assert self._strategy is not None
        goals = np.asarray(self._strategy(store, rows, random))
        shape = (len(rows.ids), *store.layout["desired_goal"][0])
        require(goals.shape == shape, f"The goal strategy returned shape {goals.shape}; it must be {shape}.")
        return goals

    def _task_name(self, episode: Episode) -> str:
        if self.task_key is None:
            return str(self._task_of(episode)) if self._task_of else ""
        require(
            self.task_key in episode.extras,
            f"The task_key '{self.task_key}' is not among the stored extras {sorted(episode.extras)}. "
            "Store that info field with each step.",
        )
        return str(episode.extras[self.task_key][0].tolist())

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        # Not through `clear`: joining a buffer must not empty pools that another one has filled.
        self.store, self.task, self.averages = store, task, averages
        self._tasks = Ring(store.capacity)

    def clear(self) -> None:
        self._pools.clear()

    def check(self, episode: Episode) -> None:
        is_float = episode.states.achieved_goal.dtype.kind == "f"
        require(is_float or not self.jitter, "Goals that are integers cannot be jittered. Set jitter to 0.")
        if self._uses_pools:
            self._task_name(episode)

    def added(self, ids: Array, episode: Episode) -> None:
        if self._uses_pools:
            goals = episode.states.achieved_goal.astype(self.store.layout["achieved_goal"][1])
            number = self._pools.add(self._task_name(episode), goals)
            self._tasks.append({"task": np.full(len(ids), number, np.int32)})

    def state_dict(self) -> StateDict:
        return {"pools": self._pools.state_dict(), "tasks": self._tasks.state_dict()}

    def load_state_dict(self, state: StateDict) -> None:
        self._pools.load_state_dict(state["pools"])
        self._tasks.load_state_dict(state["tasks"])
        require(
            not self._uses_pools or self._tasks.stop == self.store.stop,
            "The saved buffer has no task pools. Load it with the goal mixture that it was saved with.",
        )


class Subtask(Stage):
    """A second kind of goal, with a reward of its own, that takes over the last transitions of each batch."""

    needs_task = True

    def count(self, size: int) -> int:
        """How many transitions of a batch it takes."""
        raise NotImplementedError

    def goals(self, rows: Rows, random: Generator) -> Array:
        """[R, G] the subgoals of these transitions."""
        raise NotImplementedError

    def reward(self, states: Array, goals: Array) -> Array:
        """[R] for reaching the states with these ids. A subgoal never ends an episode."""
        raise NotImplementedError
