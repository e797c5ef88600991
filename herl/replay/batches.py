"""From transition ids and their new goals to a `Batch`: rewards, n-step returns, observations, symmetries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from herl.core import HIDDEN, Array, Batch, Episode, State, require
from herl.replay.goals import GoalMixture
from herl.replay.store import Averages, Rows, Stage, Store, Transitions, below
from herl.structure import Reflection, Symmetry
from herl.tasks.task import Outcome, Task, crash_charge

Transform = Callable[[Batch, State, State], Batch]
"""Rewrites a relabelled batch, given the first and the last state of each transition's episode."""
Augment = Callable[[Batch, Generator], Batch]
"""Rewrites a finished batch at random."""


class Draw(NamedTuple):
    """R transitions with the goals that they are replayed under."""

    rows: Rows
    goals: Array
    """[R, G]"""
    original: Array
    """[R] bool: the goal is the one that the transition was collected under."""
    weight: Array
    """Importance weights, already in the shape of the batch."""
    subgoal: Array | None = None
    """bool, in that shape too: the goal belongs to the subtask."""


@dataclass(frozen=True)
class BatchBuilder:
    """The stages that follow the choice of transitions and goals. `ReplayBuffer` describes the arguments."""

    store: Store
    task: Task
    gamma: float
    n_step: int
    reward_scale: float = 1.0
    subtask: "Subtask | None" = None
    mirrors: "Mirrors | None" = None
    transform: Transform | None = None
    augment: Augment | None = None
    second_goals: GoalMixture | None = None
    sequence: "Sequences | None" = None
    averages: Averages | None = None

    def build(self, draw: Draw, random: Generator) -> Batch:
        if self.subtask:
            draw = self.subtask.take_over(draw, random)
        batch = self._batch(draw, self.averages)
        if self.second_goals:
            no_subgoal = None if draw.subgoal is None else np.zeros_like(draw.subgoal)
            second = Draw(draw.rows, *self.second_goals.draw(draw.rows, random), draw.weight, no_subgoal)
            batch = replace(batch, second=self._batch(second))
        if self.mirrors:
            batch = self.mirrors.reflect(batch, below(self.mirrors.subsets, draw.weight.shape, random))
        return self.augment(batch, random) if self.augment else batch

    def as_stored(self, ids: Array) -> Batch:
        """Single steps [...] with their own goals and rewards."""
        store, states = self.store, self.store.rows(ids).state
        action, reward, terminated = (store.column(name, ids) for name in ("action", "reward", "terminated"))
        discount, weight = np.float32(self.gamma) * ~terminated, np.ones_like(reward)
        before, after = store.state(states), store.state(states + 1)
        return Batch(ids, before, action, reward, discount, weight, after, extras=store.extras(ids))

    def _batch(self, draw: Draw, averages: Averages | None = None) -> Batch:
        """Compute the returns under the draw's goals, and only then gather the observations."""
        store, drawn_ids, states = self.store, draw.rows.ids.reshape(draw.weight.shape), draw.rows.state
        if self.sequence:
            draw, states = self.sequence.expand(draw)
        rows, weight, subgoal, shape = draw.rows, draw.weight, draw.subgoal, draw.weight.shape
        first = self._outcome(draw, rows)
        if averages and first.rewarded is not None:
            counted = weight > 0 if subgoal is None else (weight > 0) & ~subgoal
            rewarded = np.count_nonzero(first.rewarded & counted.ravel())
            averages.record("replay/rewarded_share", rewarded / (np.count_nonzero(counted) or 1))
        reward, discount, steps = self._n_step_returns(draw, first)

        ids, next_states = rows.ids.reshape(shape), rows.state + steps
        goal = self._goals(draw, rows.state).reshape(*shape, draw.goals.shape[1])
        next_goal = self._goals(draw, next_states).reshape(goal.shape).copy()
        extras = store.extras(ids, hidden=not self.sequence)
        if self.sequence:
            extras["steps"] = (next_states - rows.state).reshape(shape)
            if f"extras.{HIDDEN}" in store.layout:
                extras[HIDDEN] = store.column(f"extras.{HIDDEN}", ids[..., 0])
        state = store.state(states.reshape(shape), goal)
        next_state = store.state(next_states.reshape(shape), next_goal)
        action, reward, discount = store.column("action", ids), reward.reshape(shape), discount.reshape(shape)
        batch = Batch(drawn_ids, state, action, reward, discount, weight, next_state, subgoal, extras=extras)
        if self.transform:
            ends = store.state(rows.first.reshape(shape)), store.state(rows.final.reshape(shape))
            return self.transform(batch, *ends)
        return batch

    def _n_step_returns(self, draw: Draw, first: Outcome) -> tuple[Array, Array, Array | int]:
        """Sum up to n discounted rewards, stopping at the episode's end or at the first termination.

        Returns [R] each: the sum, the discount of the value that follows it, and the number of steps taken.
        """
        rows, (reward, ended, _) = draw.rows, first
        if self.n_step == 1:
            return reward, np.float32(self.gamma) * ~ended, 1
        steps = np.ones(len(ended), np.int64)
        for step in range(1, self.n_step):
            going = ~ended & (rows.state + step < rows.final)
            if not going.any():
                break
            ahead = step * going
            later = self._outcome(draw, Rows(rows.ids + ahead, rows.state + ahead, rows.first, rows.final))
            reward = reward + np.float32(self.gamma**step) * later.reward * going
            ended = ended | (going & later.terminated)
            steps += going
        discount = (self.gamma ** np.arange(self.n_step + 1)).astype(np.float32).take(steps)
        return reward, discount * ~ended, steps

    def _outcome(self, draw: Draw, rows: Rows) -> Outcome:
        """The rewards and terminations of these transitions under the draw's goals, plus bonus and crash."""
        store, transitions = self.store, Transitions(self.store, rows)
        reward, terminated, rewarded = self.task.outcome(transitions, self._goals(draw, rows.state))
        reward *= self.reward_scale
        if self.subtask and draw.subgoal is not None:
            (index,) = draw.subgoal.ravel().nonzero()
            reward[index] = self.subtask.reward(rows.state.take(index) + 1, draw.goals.take(index, axis=0))
            terminated[index] = False
            if store.has_crashes:
                reward[index] += crash_charge(self.task, self.gamma, transitions)[index]
        if store.has_bonuses:
            reward += self.reward_scale * transitions.column("bonus")
        if store.has_crashes:
            terminated = terminated | transitions.crashed()
        return Outcome(reward, terminated, rewarded)

    def _goals(self, draw: Draw, states: Array) -> Array:
        """[R, G] the goals in these states. An original goal may move during its episode."""
        if not self.store.has_moving_goals:
            return draw.goals
        return np.where(draw.original[:, None], self.store.desired(states), draw.goals)


class Subtask(Stage):
    """A second kind of goal, with a reward of its own, for the last transitions of each batch."""

    needs_task = True

    def count(self, size: int) -> int:
        """How many transitions it takes from a batch of this size."""
        raise NotImplementedError

    def goals(self, rows: Rows, random: Generator) -> Array:
        """[R, G] the subgoals of these transitions."""
        raise NotImplementedError

    def reward(self, states: Array, goals: Array) -> Array:
        """[R] the rewards for arriving in the states with these ids. A subgoal never ends an episode."""
        raise NotImplementedError

    def take_over(self, draw: Draw, random: Generator) -> Draw:
        subgoal, size = np.zeros(draw.weight.shape, bool), draw.weight.shape[-1]
        subgoal[..., size - self.count(size) :] = True
        (index,) = subgoal.ravel().nonzero()
        draw.goals[index], draw.original[index] = self.goals(draw.rows.select(index), random), False
        return draw._replace(subgoal=subgoal)


class Sequences:
    """Runs of consecutive transitions, for recurrent agents (Kapturowski et al. 2019).

    Each drawn transition becomes `length` steps: the burn-in, then the trained steps, which are centred on
    it. A sequence that would begin before its episode begins with it. Its stored hidden state is then exact,
    so all its transitions are trained on. Past the episode's end it is padded with the final state.
    """

    MAX_SHARE = 0.9

    def __init__(self, length: int = 16, burn_in: int = 4) -> None:
        require(0 <= burn_in < length, f"Sequences need 0 <= burn_in < length, not {burn_in} and {length}.")
        self.length, self.burn_in = length, burn_in

    def _around(self, rows: Rows) -> tuple[Array, Array]:
        """[R, L] each: the ids of the sequences' states, and whether each step is trained on."""
        _, state, first, final = (field[:, None] for field in rows)
        begin = np.maximum(state - (self.burn_in + self.length) // 2, first)
        step = np.arange(self.length)
        states = np.minimum(begin + step, final)
        return states, (states < final) & ((step >= self.burn_in) | (begin == first))

    def expand(self, draw: Draw) -> tuple[Draw, Array]:
        """The draw with L transitions in place of each one, and the ids [R, L] of their states."""
        states, trained = self._around(draw.rows)
        drawn = *draw.rows, draw.goals, draw.original
        ids, state, first, final, goals, original = (values.repeat(self.length, axis=0) for values in drawn)
        real = np.minimum(states.ravel(), final - 1)  # An episode's last transition stands in for padding.
        weight = draw.weight[..., None] * trained.reshape(*draw.weight.shape, -1)
        subgoal = None if draw.subgoal is None else draw.subgoal[..., None].repeat(self.length, axis=-1)
        return Draw(Rows(ids + real - state, real, first, final), goals, original, weight, subgoal), states

    def error(self, rows: Rows, errors: Array) -> Array:
        """[R] one error for each sequence: a mix of the max and the mean of its trained steps' [R, L]."""
        _, trained = self._around(rows)
        errors = errors * trained
        mean = errors.sum(axis=1) / trained.sum(axis=1)
        return self.MAX_SHARE * errors.max(axis=1) + (1 - self.MAX_SHARE) * mean


class Mirrors(Stage):
    """Applies each symmetry, independently, to a random half of the transitions (Lin et al. 2020)."""

    def __init__(self, symmetries: Sequence[Symmetry]) -> None:
        require(len(symmetries) <= 12, "Give at most 12 symmetries: their products are formed for you.")
        self.subsets = 2 ** len(symmetries)
        self._observation = _Compositions([symmetry.observation for symmetry in symmetries])
        self._goal = _Compositions([symmetry.goal for symmetry in symmetries])
        self._action = _Compositions([symmetry.action for symmetry in symmetries])

    def check(self, episode: Episode) -> None:
        given = (episode.states.observation, episode.states.achieved_goal, episode.action)
        shapes = [np.shape(values)[1:] for values in given]
        needed = [(part.size,) for part in (self._observation, self._goal, self._action)]
        advice = f"The symmetries are for an observation, goal and action of shapes {needed}, not {shapes}."
        require(shapes == needed, advice)

    def reflect(self, batch: Batch, codes: Array) -> Batch:
        """Bit s of a transition's code says whether symmetry s applies. A sequence has a single code."""
        if codes.ndim < batch.reward.ndim:
            codes = np.broadcast_to(codes[..., None], batch.reward.shape)
        observations = self._observation(codes, batch.state.observation, batch.next_state.observation)
        goals = self._goal(codes, *batch.state[1:], *batch.next_state[1:])
        state, next_state = State(observations[0], *goals[:2]), State(observations[1], *goals[2:])
        (action,) = self._action(codes, batch.action)
        second = batch.second and self.reflect(batch.second, codes)
        return replace(batch, state=state, action=action, next_state=next_state, second=second)


class _Compositions:
    """Every subset of some reflections, applied in order. Bit s of a code says whether s is in the subset."""

    def __init__(self, reflections: Sequence[Reflection]) -> None:
        self.size = len(reflections[0].order)
        require(all(len(each.order) == self.size for each in reflections), "The symmetries differ in size.")
        order, sign, offset = np.arange(self.size)[None], np.ones((1, self.size)), np.zeros((1, self.size))
        for reflection in reflections:
            order = np.concatenate([order, order[:, reflection.order]])
            sign = np.concatenate([sign, sign[:, reflection.order] * reflection.sign])
            offset = np.concatenate([offset, reflection(offset)])
        self._sign, self._offset = (np.array(table, np.float32, order="C") for table in (sign, offset))
        self._swaps = [(to, order[:, to] - to) for to in range(self.size) if (order[:, to] != to).any()]

    def __call__(self, codes: Array, *arrays: Array) -> list[Array]:
        """Reflect arrays [..., size] by codes [...]."""
        sign, offset = self._sign.take(codes, axis=0), self._offset.take(codes, axis=0)
        results = [values * sign for values in arrays]
        for to, shift in self._swaps:
            source = np.arange(to, sign.size, self.size).reshape(codes.shape) + shift.take(codes)
            for values, result in zip(arrays, results, strict=True):
                result[..., to] = values.take(source) * sign[..., to]
        return [np.add(result, offset, out=result) for result in results]
