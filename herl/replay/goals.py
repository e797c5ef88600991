"""Relabelling: which goal each transition is replayed under (Andrychowicz et al. 2017)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval
from numpy.random import Generator

from herl.core.types import Array, Episode, GoalTask, StateDict
from herl.errors import InputError, require
from herl.replay.store import Averages, Ring, Rows, Stage, Store, below

GoalSource = Callable[[int, Generator], tuple[Array, Array]]
"""Given the number of transitions, returns the indices [n] that it takes over and their goals [n, G]."""


class GoalStrategy(Stage):
    """A way to choose new goals. To add one, derive from this class and override `draw`:

        class NextGoal(GoalStrategy):
            def draw(self, rows, random):
                return self.store.achieved(rows.state + 1)

    Use it as `GoalMixture(future=1, custom=1, strategy=NextGoal())`, or on the command line as
    `goals.custom=1 'goals.strategy={_target_:my_module.NextGoal}'`. A strategy that remembers something
    also overrides `clear`, `added(ids, episode)`, `state_dict` and `load_state_dict`.
    """

    def draw(self, rows: Rows, random: Generator) -> Array:
        """[R, G] new goals for R transitions.

        `rows.state`, `rows.first` and `rows.final` [R] are the ids of each transition's state and of the
        ends of its episode. `self.store.achieved(ids)` and `self.store.desired(ids)` read their goals,
        for ids of any shape. Distances between goals are Euclidean after `self.task.embed(goals)`.
        """
        raise NotImplementedError


def future_states(rows: Rows, random: Generator) -> Array:
    """[R] the ids of states that are uniform over the rest of each transition's episode."""
    return rows.final - below(rows.final - rows.state, len(rows.ids), random)


def any_states(store: Store, count: int, random: Generator) -> Array:
    """[count] the ids of states that are uniform over the whole store."""
    return store.state_ring.start + below(len(store.state_ring), count, random)


class FutureGoals(GoalStrategy):
    def draw(self, rows: Rows, random: Generator) -> Array:
        return self.store.achieved(future_states(rows, random))


class FinalGoals(GoalStrategy):
    def draw(self, rows: Rows, random: Generator) -> Array:
        return self.store.achieved(rows.final)


class EpisodeGoals(GoalStrategy):
    def draw(self, rows: Rows, random: Generator) -> Array:
        return self.store.achieved(rows.first + below(rows.final - rows.first + 1, len(rows.ids), random))


class RandomGoals(GoalStrategy):
    def draw(self, rows: Rows, random: Generator) -> Array:
        return self.store.achieved(any_states(self.store, len(rows.ids), random))


class DesiredGoals(GoalStrategy):
    def draw(self, rows: Rows, random: Generator) -> Array:
        return self.store.desired(any_states(self.store, len(rows.ids), random))


class PartwayGoals(DesiredGoals):
    LEAST_SHARE = 0.03

    def draw(self, rows: Rows, random: Generator) -> Array:
        here = self.store.achieved(rows.state)
        share = self.LEAST_SHARE ** random.random((len(here), 1), np.float32)
        return here + share * (super().draw(rows, random) - here)


@dataclass
class GeometricGoals(GoalStrategy):
    horizon: float

    def draw(self, rows: Rows, random: Generator) -> Array:
        steps = random.geometric(1 / self.horizon, len(rows.ids))
        return self.store.achieved(np.minimum(rows.state + steps, rows.final))


@dataclass
class FunctionGoals(GoalStrategy):
    function: Callable[[Store, Rows, Generator], Array]

    def draw(self, rows: Rows, random: Generator) -> Array:
        return self.function(self.store, rows, random)


class SameTaskGoals(EpisodeGoals):
    """Keeps a pool of each task's newest achieved goals. Pools hold copies, so buffers can share them."""

    def __init__(self, key: str | None, task_of: Callable[..., Any] | None, size: int, min_size: int) -> None:
        require(key is None or task_of is None, "Name the task by task_key or by task_of, not both.")
        require(1 <= min_size <= size, "Goal pools need 1 <= min_pool_size <= pool_size.")
        self.key, self.task_of, self.size, self.min_size = key, task_of, size, min_size
        self.numbers: dict[str, int] = {}
        self.pools: list[Ring] = []

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        # This does not call `clear`, which would empty pools that another buffer has filled.
        self.store, self._task_numbers = store, Ring(store.capacity)

    def draw(self, rows: Rows, random: Generator) -> Array:
        goals, numbers = super().draw(rows, random), self._task_numbers.take("task", rows.ids)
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
        require(
            self.key in episode.extras,
            f"The task_key '{self.key}' is not among the stored extras {sorted(episode.extras)}. "
            "Store that info field with each step.",
        )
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
        if "tasks" in state:
            self._task_numbers.load_state_dict(state["tasks"])
        require(
            "tasks" in state and self._task_numbers.stop == self.store.stop,
            "The saved buffer has no task pools. Load it with the goal mixture that it was saved with.",
        )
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
        strategy: Your own `GoalStrategy` or its class, or a function (store, rows, random) -> goals [R, G].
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

    def __init__(
        self,
        original: float = 0.0,
        future: float = 0.0,
        final: float = 0.0,
        episode: float = 0.0,
        desired: float = 0.0,
        task: float = 0.0,
        custom: float = 0.0,
        strategy: GoalStrategy | Callable[..., Any] | None = None,
        replay_k: float | None = None,
        jitter: float = 0.0,
        task_key: str | None = None,
        task_of: Callable[..., Any] | None = None,
        pool_size: Annotated[int, Interval(ge=1, le=100_000_000)] = 100_000,
        min_pool_size: int = 100,
        geometric: float = 0.0,
        horizon: float = 20.0,
        random: float = 0.0,
        partway: float = 0.0,
    ) -> None:
        require(
            all(0 <= value < math.inf for value in (original, replay_k or 0, jitter)),
            "Goal weights, replay_k and jitter must be finite and not negative.",
        )
        require(bool(custom) == (strategy is not None), "Give a strategy and its custom weight together.")
        require(1 <= horizon < math.inf, "The horizon of geometric goals must be at least 1 step.")
        self._original, self._replay_k, self.jitter = original, replay_k, jitter
        self._same_task = SameTaskGoals(task_key, task_of, pool_size, min_pool_size)
        self._weights: list[tuple[GoalStrategy, float]] = []
        self._shares: list[tuple[GoalStrategy, float]] = []
        """The weights as probabilities. Empty until the mixture is attached."""
        self._sources: list[GoalSource] = []
        self.add(FutureGoals(), future)
        self.add(FinalGoals(), final)
        self.add(EpisodeGoals(), episode)
        self.add(DesiredGoals(), desired)
        self.add(self._same_task, task)
        if strategy is not None:
            self.add(strategy, custom)
        self.add(GeometricGoals(horizon), geometric)
        self.add(RandomGoals(), random)
        self.add(PartwayGoals(), partway)
        require(self._weights or not replay_k, "replay_k needs a strategy to relabel with, such as future=1.")
        require(
            self._weights or original or replay_k == 0,
            "The goal weights sum to zero. Give at least one, such as future=0.8.",
        )

    def add(self, strategy: GoalStrategy | Callable[..., Any], weight: float) -> None:
        """Add a further strategy, with a weight on the scale of the others."""
        require(not hasattr(self, "store"), "Add goal strategies before giving the mixture to a buffer.")
        require(0 <= weight < math.inf, f"Goal weights must be finite and not negative, but one is {weight}.")
        if isinstance(getattr(strategy, "func", strategy), type):  # A class, perhaps in a `partial`.
            strategy = strategy()  # type: ignore[operator]
        if not isinstance(strategy, GoalStrategy):
            require(callable(strategy), "A goal strategy must be a function or a herl.replay.GoalStrategy.")
            strategy = FunctionGoals(strategy)
        if weight:
            self._weights.append((strategy, weight))
            self.needs_task = self._replay_k != 0

    def add_source(self, source: GoalSource) -> None:
        """Let `source` replace some goals after the strategies, at a rate that it may change over time.

        Its goals are not jittered, and it is not saved. A mixture that relabels nothing ignores it.
        """
        self._sources.append(source)

    def share_pools(self, other: "GoalMixture") -> None:
        """Fill and use the task pools of another mixture. Call this before adding episodes."""
        require(not hasattr(self, "store") or not len(self.store), "Share pools before adding episodes.")
        own, shared = self._same_task, other._same_task
        own.numbers, own.pools, own.size = shared.numbers, shared.pools, shared.size

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        super().attach(store, task, averages)
        original, weights = self._original, self._weights
        if self._replay_k is not None:
            original = sum(weight for _, weight in weights) or 1.0
            weights = [(strategy, weight * self._replay_k) for strategy, weight in weights]
        total = original + sum(weight for _, weight in weights)
        self._original_share = original / total
        for strategy, weight in weights:
            strategy.attach(store, task, averages)
            self._shares.append((strategy, weight / total))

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
                drawn, shape = np.asarray(strategy.draw(rows.select(index), random)), goals.shape[1:]
                if drawn.shape != index.shape + shape:
                    raise InputError(f"A goal strategy gave shape {drawn.shape}, not {index.shape + shape}.")
                goals[index] = drawn + self._offsets(drawn.shape, random) if self.jitter else drawn
        for source in self._sources if self.needs_task else ():
            index, drawn = source(len(goals), random)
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
        for strategy, _ in self._shares:
            strategy.check(episode)

    def added(self, ids: Array, episode: Episode) -> None:
        for strategy, _ in self._shares:
            strategy.added(ids, episode)

    def clear(self) -> None:
        for strategy, _ in self._shares:
            strategy.clear()

    def _by_name(self) -> dict[str, GoalStrategy]:
        """The strategies under the names of their saved states. The second of a class is `NAME+`."""
        named: dict[str, GoalStrategy] = {}
        for strategy, _ in self._shares:
            name = type(strategy).__name__
            while name in named:
                name += "+"
            named[name] = strategy
        return named

    def state_dict(self) -> StateDict:
        state = {name: strategy.state_dict() for name, strategy in self._by_name().items()}
        # The file format has the task pools at the top level.
        return state.pop(SameTaskGoals.__name__, {}) | state

    def load_state_dict(self, state: StateDict) -> None:
        state = state | {SameTaskGoals.__name__: state}
        for name, strategy in self._by_name().items():
            if name in state:
                strategy.load_state_dict(state[name])
