"""From transition ids and their new goals to a `Batch`: rewards are recomputed, and observations gathered."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from herl.core.types import HIDDEN, Array, Batch, State
from herl.replay.goals import GoalMixture, Subtask
from herl.replay.returns import Returns, n_step_returns
from herl.replay.sequences import Sequences
from herl.replay.stage import Averages
from herl.replay.store import Rows, Store, StoredTransitions
from herl.replay.symmetry import Mirrors
from herl.tasks.modifiers import crash_charge
from herl.tasks.task import Outcome, Task

Transform = Callable[[Batch, State, State], Batch]
"""Rewrites a relabelled batch, given the first and the last state of each transition's episode."""
Augment = Callable[[Batch, np.random.Generator], Batch]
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
    """The stages that follow the choice of transitions and goals."""

    store: Store
    task: Task
    gamma: float
    n_step: int
    reward_scale: float = 1.0
    subtask: Subtask | None = None
    symmetries: Mirrors | None = None
    transform: Transform | None = None
    augment: Augment | None = None
    second_goals: GoalMixture | None = None
    sequence: Sequences | None = None
    averages: Averages | None = None

    def build(self, draw: Draw, random: np.random.Generator) -> Batch:
        if self.subtask:
            draw = self._with_subgoals(draw, self.subtask, random)
        batch = self._batch(draw, self.averages)
        if self.second_goals:
            no_subgoal = None if draw.subgoal is None else np.zeros_like(draw.subgoal)
            second = Draw(draw.rows, *self.second_goals.draw(draw.rows, random), draw.weight, no_subgoal)
            batch = replace(batch, second=self._batch(second))
        if self.symmetries:
            batch = self.symmetries.reflect(batch, self.symmetries.codes(draw.weight.shape, random))
        return self.augment(batch, random) if self.augment else batch

    def _with_subgoals(self, draw: Draw, subtask: Subtask, random: np.random.Generator) -> Draw:
        subgoal, size = np.zeros(draw.weight.shape, bool), draw.weight.shape[-1]
        subgoal[..., size - subtask.count(size) :] = True
        (index,) = subgoal.ravel().nonzero()
        draw.goals[index], draw.original[index] = subtask.goals(draw.rows.select(index), random), False
        return draw._replace(subgoal=subgoal)

    def _batch(self, draw: Draw, averages: Averages | None = None) -> Batch:
        ids, states = draw.rows.ids.reshape(draw.weight.shape), draw.rows.state
        if self.sequence:
            draw, states = _as_sequences(draw, self.sequence)
        first = self._relabelled_outcome(draw, draw.rows)
        if averages and first.rewarded is not None:
            averages.record("replay/rewarded_share", _share(first.rewarded, draw))
        returns = n_step_returns(
            draw.rows, first, partial(self._relabelled_outcome, draw), self.gamma, self.n_step
        )
        batch = self._gather(ids, states, draw, returns)
        if self.transform:
            ends = (self.store.state(end.reshape(draw.weight.shape)) for end in draw.rows[2:])
            return self.transform(batch, *ends)
        return batch

    def _relabelled_outcome(self, draw: Draw, rows: Rows) -> Outcome:
        """The outcome of these transitions under the draw's goals, plus what no goal changes."""
        store, transitions = self.store, StoredTransitions(self.store, rows)
        reward, terminated, rewarded = self.task.outcome(transitions, self._goals(draw, rows.state))
        reward *= self.reward_scale
        if self.subtask and draw.subgoal is not None:
            (index,) = draw.subgoal.ravel().nonzero()
            reward[index] = self.subtask.reward(rows.state.take(index) + 1, draw.goals.take(index, axis=0))
            terminated[index] = False
            if store.has_crashes:
                reward[index] += crash_charge(self.task, self.gamma, transitions)[index]
        if store.has_bonuses:
            reward += self.reward_scale * store.column("bonus", rows.ids)
        return Outcome(
            reward, terminated | transitions.crashed if store.has_crashes else terminated, rewarded
        )

    def _goals(self, draw: Draw, states: Array) -> Array:
        """[R, G] the goals in these states. An original goal may move during its episode."""
        if not self.store.has_moving_goals:
            return draw.goals
        return np.where(draw.original[:, None], self.store.desired(states), draw.goals)

    def _gather(self, drawn_ids: Array, states: Array, draw: Draw, returns: Returns) -> Batch:
        store, shape = self.store, draw.weight.shape
        ids, next_states = draw.rows.ids.reshape(shape), draw.rows.state + returns.steps
        goal, next_goal = (
            self._goals(draw, each).reshape(*shape, draw.goals.shape[1])
            for each in (draw.rows.state, next_states)
        )
        extras = store.extras(ids, hidden=not self.sequence)
        if self.sequence:
            extras["steps"] = (next_states - draw.rows.state).reshape(shape)
            if f"extras.{HIDDEN}" in store.layout:
                extras[HIDDEN] = store.column(f"extras.{HIDDEN}", ids[..., 0])
        return Batch(
            drawn_ids,
            store.state(states.reshape(shape), goal),
            store.column("action", ids),
            returns.reward.reshape(shape),
            returns.discount.reshape(shape),
            draw.weight,
            store.state(next_states.reshape(shape), next_goal.copy()),
            draw.subgoal,
            extras=extras,
        )


def _as_sequences(draw: Draw, sequence: Sequences) -> tuple[Draw, Array]:
    """The draw with L transitions in place of each one, and the ids of their states."""
    rows, states, trained = sequence.around(draw.rows)
    weight = draw.weight[..., None] * trained.reshape(*draw.weight.shape, -1)
    subgoal = None if draw.subgoal is None else draw.subgoal[..., None].repeat(sequence.length, axis=-1)
    goals, original = (values.repeat(sequence.length, axis=0) for values in (draw.goals, draw.original))
    return Draw(rows, goals, original, weight, subgoal), states


def _share(rewarded: Array, draw: Draw) -> float:
    """Among the transitions that train the task itself."""
    counted = draw.weight > 0 if draw.subgoal is None else (draw.weight > 0) & ~draw.subgoal
    return float(np.count_nonzero(rewarded & counted.ravel()) / (np.count_nonzero(counted) or 1))
