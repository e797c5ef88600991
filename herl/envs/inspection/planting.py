"""Provoking the successes that random play would miss, by planting the spare instance's goal at the agent.

The goal is found among the environment's attributes. Any of those may be shared with other instances, so none
is ever modified: the environment gets a changed copy for a step or two.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from herl.core import Array, RunError
from herl.envs.inspection.playing import Play, Spare, play_episode, resting_actions
from herl.envs.wrappers import GoalFromInfo
from herl.geometry import distance

BISECTIONS = 14
DEPTH = 2
"""How many objects or dicts may lie between an environment and its goal."""
NUMBERS = (int, float, np.integer, np.floating)
AttributePath = tuple[int, tuple[Any, ...]]
"""The index of one of the nested environments, and the names that lead from it to a value."""


class SeenGoals:
    """The achieved and desired goals of some play, from which further valid goals can be made up.

    Attributes:
        all: [M, G] the distinct goals.
        scale: The mean distance between an achieved and a desired goal.
        is_whole: [G] bool: the coordinate holds only whole numbers.
        do_move: Whether a desired goal changed within an episode.
    """

    def __init__(self, play: Play) -> None:
        _, achieved, desired = play.after
        self.all = np.unique(np.concatenate([achieved, desired]), axis=0)
        self.scale = float(distance(achieved, desired).mean())
        self.is_whole = (self.all == self.all.round()).all(0)
        self.do_move = not np.array_equal(desired, play.before.desired_goal)
        self._unit_vectors = self._find_unit_vectors()

    def between(self, start: Array, end: Array, share: Array | float) -> Array:
        """[..., G] goals a share of the way. Whole numbers stay whole, and unit vectors keep their length."""
        goals = start + share * (end - start)
        goals[..., self.is_whole] = goals[..., self.is_whole].round()
        for block in self._unit_vectors:
            wanted = np.linalg.norm(start[..., block], axis=-1, keepdims=True)
            length = np.linalg.norm(goals[..., block], axis=-1, keepdims=True)
            scaled = goals[..., block] * (wanted / np.where(length > 0, length, 1))
            goals[..., block] = np.where(length > 0, scaled, start[..., block])
        return goals

    def far_from(self, goals: Array) -> Array:
        """[B, G] for each of the goals [B, G], a seen one that is far from it."""
        candidates = self.all[np.linspace(0, len(self.all) - 1, 16).astype(int)]
        return candidates[distance(goals[:, None], candidates[None]).argmax(1)]

    def _find_unit_vectors(self) -> list[list[int]]:
        """The groups of coordinates that vary but keep their joint length, as those of a quaternion do."""
        goals = self.all[:: 1 + len(self.all) // 200]
        spread = np.where(self.is_whole, 0, np.ptp(goals, axis=0))
        free = np.flatnonzero(spread > 1e-6 * spread.max()).tolist() if len(goals) >= 5 else []
        runs = [free[first : first + size] for size in (2, 3, 4) for first in range(len(free) - size + 1)]
        found: list[list[int]] = []
        # A cosine need not stand beside its sine, so all pairs are tried too.
        for block in [*runs, *map(list, combinations(free[:32], 2)), free]:
            is_new = len(block) > 1 and not any(set(block) & set(other) for other in found)
            if is_new and np.ptp(np.linalg.norm(goals[:, block], axis=1)) < 1e-4 * spread[block].max():
                found.append(block)
        return found


class Series(NamedTuple):
    """The first step of one seed's episode, taken again under several planted goals."""

    steps: Play
    """The first and the last of them have the goal at the agent."""
    sequel: Play
    """The step after the first, if any. It shows a goal that moves on once it is reached."""

    @property
    def is_exact(self) -> bool:
        """Whether the steps repeat each other, so that only the goal can cause a difference between them."""
        before, after = self.steps.before, self.steps.after
        is_steady = all((each == each[0]).all() for each in (before.observation, after.achieved_goal))
        outcomes = before.desired_goal, after.observation, self.steps.reward
        return is_steady and all(np.array_equal(each[0], each[-1]) for each in outcomes)


class Planter:
    """Plants goals in the spare instance, if it keeps its goal among its attributes."""

    def __init__(self, spare: Spare, goals: SeenGoals) -> None:
        self._spare, self._goals = spare, goals
        episodes = [(spare.reset([seed]).desired_goal[0], numbers_in(spare.env)) for seed in range(4)]
        desired, snapshots = zip(*episodes, strict=True)
        self._slots = find_slots(spare.env, snapshots, np.array(desired))

    def plant(self, count: int) -> list[Series]:
        """At most `count` series, without those in which the environment ignored the goal or raised."""
        found = []
        for seed in range(count if self._slots else 0):
            with suppress(RunError):
                found.append(self._series(seed))
        return [series for series in found if len(np.unique(_outcomes(series.steps), axis=0)) > 1]

    def _series(self, seed: int) -> Series:
        """Bisect for the distance at which a hit becomes a miss."""
        pilot = play_episode(self._spare, seed, resting_actions(self._spare.spec, 1))
        near, far = 0.0, float(distance(pilot.after.achieved_goal, pilot.before.desired_goal)[0])
        opening = self._trial(seed, pilot, 0, steps=2)
        hit, sequel = opening[:1], opening[1:]
        trials = [hit, self._trial(seed, pilot, far)]
        if np.array_equal(_outcomes(hit), _outcomes(trials[1])):
            return Series(Play.join([*trials, self._trial(seed, pilot, 0)]), sequel)
        for _ in range(BISECTIONS):
            trials.append(self._trial(seed, pilot, middle := (near + far) / 2))
            near, far = (middle, far) if _is_like(trials[-1], hit)[0] else (near, middle)
            # The distance must be precise only if it ends episodes.
            if not hit.terminated[0] and far - near < 0.02 * far:
                break
        steps = Play.join([*trials, self._trial(seed, pilot, 0)])
        # If a missed goal changes, the environment has clipped or rounded it, so it was not a valid goal.
        was_changed = np.asarray(steps.change.desired_goal.any(1))
        if not self._goals.do_move and (was_changed & ~_is_like(steps, hit)).any():
            return Series(steps[~was_changed], sequel[:0])
        return Series(steps, sequel)

    def _trial(self, seed: int, pilot: Play, gap: float, steps: int = 1) -> Play:
        """Rest, with the goal planted `gap` away from where the first step leads, towards the real goal."""
        spare, state = self._spare, self._spare.reset([seed])
        is_repeated = np.array_equal(state.achieved_goal, pilot.before.achieved_goal)
        place = pilot.after.achieved_goal if is_repeated else state.achieved_goal
        share = min(1, gap / (distance(place, state.desired_goal)[0] or 1))
        goal = self._goals.between(place, state.desired_goal, share)
        with _replaced_goal(spare.env, self._slots, goal[0]):
            play = play_episode(spare, state._replace(desired_goal=goal), resting_actions(spare.spec, steps))
        if distance(play.after.desired_goal[0], goal[0]) <= 1e-5 * self._goals.scale:
            # This is the planted goal, as the environment has rounded it.
            play.before.desired_goal[0] = play.after.desired_goal[0]
        return play


def _outcomes(play: Play) -> Array:
    return np.column_stack([play.terminated, play.success, play.reward])


def _is_like(play: Play, hit: Play) -> Array:
    """[N] bool: the step agrees with the hit in ending, or else in reported success, or else in reward."""
    mark = 0 if hit.terminated[0] else 1 if hit.success[0] else 2
    return _outcomes(play)[:, mark] == _outcomes(hit)[0, mark]


class Slot(NamedTuple):
    """An attribute whose value gives the observed goal as `scale * value + offset`."""

    path: AttributePath
    scale: float
    offset: Array


def numbers_in(env: gymnasium.Env) -> dict[AttributePath, Array]:
    """Flat copies of all the short sequences of numbers that an environment holds."""
    return {
        (index, names): np.array(value, float).ravel()
        for index, owner in enumerate(_environments(env))
        for names, value in _leaves(_attributes(owner), DEPTH)
    }


def find_slots(env: gymnasium.Env, snapshots: Sequence[dict], goals: Array) -> list[Slot]:
    """The attributes that followed the goals [E, G] of E episodes, given `numbers_in` for each episode."""
    slots, varies = [], np.ptp(goals, axis=0).any()
    for path in snapshots[0]:
        if any(np.size(each.get(path, ())) != goals.shape[1] for each in snapshots):
            continue
        values = np.array([each[path] for each in snapshots])
        if not np.isfinite(values).all():
            continue
        # A constant goal cannot reveal an offset, so none is assumed.
        origin, goal_origin = (values[0], goals[0]) if varies else np.zeros((2, goals.shape[1]))
        moves, goal_moves = values - origin, goals - goal_origin
        scale = float((moves * goal_moves).sum() / (np.square(moves).sum() or 1))
        if scale > 0 and np.abs(scale * moves - goal_moves).max() <= 1e-4 * np.abs(goal_moves).max():
            if np.array_equal(np.float32(values), np.float32(goals)) and abs(scale - 1) < 1e-4:
                slots.append(Slot(path, 1, np.zeros_like(origin)))
            # A single constant number is a multiple of any other, such as a mass or a time step.
            elif varies or goals.shape[1] > 1:
                slots.append(Slot(path, scale, goal_origin - scale * origin))
    # herl's own copy of a goal changes only what is observed, not what the environment scores.
    owners = _environments(env)
    return [] if all(isinstance(owners[slot.path[0]], GoalFromInfo) for slot in slots) else slots


@contextmanager
def _replaced_goal(env: gymnasium.Env, slots: Sequence[Slot], goal: Array) -> Iterator[None]:
    owners = _environments(env)
    with ExitStack() as undo:
        for (index, (name, *names)), scale, offset in slots:
            own, old = vars(owners[index]), _attributes(owners[index])[name]
            if name in own:
                undo.callback(own.__setitem__, name, old)
            else:
                undo.callback(own.pop, name, None)
            own[name] = _with_value(old, names, (goal - offset) / scale)
        yield


def _with_value(holder: Any, names: Sequence[Any], numbers: Array) -> Any:
    """A copy of `holder` with other numbers at the end of `names`."""
    if names:
        # `copy.copy` would run the object's own code, which may build a simulator.
        kind: Any = type(holder)
        copy, contents = kind.__new__(kind), _contents(holder)
        _contents(copy).update({**contents, names[0]: _with_value(contents[names[0]], names[1:], numbers)})
        return copy
    if isinstance(holder, np.ndarray):
        numbers = numbers if holder.dtype.kind == "f" else numbers.round()
        return numbers.reshape(holder.shape).astype(holder.dtype)
    return numbers.item() if isinstance(holder, NUMBERS) else type(holder)(numbers.tolist())


def _environments(env: gymnasium.Env) -> list[gymnasium.Env]:
    """The environment, and those that it wraps or holds."""
    found = [env]
    for owner in found:
        for value in vars(owner).values():
            if isinstance(value, gymnasium.Env) and not any(value is other for other in found):
                found.append(value)
    return found


def _attributes(env: gymnasium.Env) -> dict[str, Any]:
    """The attributes of the instance and of its classes."""
    layers = [*map(vars, reversed(type(env).__mro__)), vars(env)]
    return {name: value for layer in layers for name, value in layer.items() if not name.startswith("__")}


def _leaves(contents: dict[Any, Any], depth: int) -> Iterator[tuple[tuple[Any, ...], Any]]:
    for name, value in contents.items():
        if _is_numbers(value):
            yield (name,), value
        elif depth and len(inner := _contents(value)) <= 256:
            yield from (((name, *names), leaf) for names, leaf in _leaves(inner, depth - 1))


def _is_numbers(value: Any) -> bool:
    if type(value) in (list, tuple):
        return 0 < len(value) <= 4096 and all(isinstance(each, NUMBERS) for each in value)
    if isinstance(value, np.ndarray):
        return 0 < value.size <= 4096 and value.dtype.kind in "biuf"
    return isinstance(value, NUMBERS)


def _contents(holder: Any) -> dict[Any, Any]:
    """What a dict holds, or an object that is safe to copy: one of only attributes, without a destructor."""
    kind = type(holder)
    if kind is dict:
        return holder
    is_plain = kind.__new__ is object.__new__ or kind is SimpleNamespace
    is_special = hasattr(kind, "__del__") or getattr(kind, "__slots__", None)
    is_copyable = is_plain and not is_special and not issubclass(kind, gymnasium.Space | gymnasium.Env)
    return getattr(holder, "__dict__", {}) if is_copyable else {}
