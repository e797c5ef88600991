"""From rows and their goals to a `Batch`. Observations are gathered here, last of all."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from herl.core.types import HIDDEN, Array, Batch, GoalTask, State
from herl.replay.goals import GoalMixture
from herl.replay.goals.relay import Relay
from herl.replay.returns import judge, n_step_returns, progress
from herl.replay.sequences import Sequences
from herl.replay.stage import Averages
from herl.replay.store import Rows, Store
from herl.replay.symmetry import Mirrors

Transform = Callable[[Batch, State, State], Batch]
"""Rewrites a relabelled batch, given the first and the last state of each row's episode."""


@dataclass(frozen=True)
class BatchBuilder:
    """The stages that follow the choice of rows and goals. Rows are flat [R] until they are gathered."""

    store: Store
    task: GoalTask
    gamma: float
    n_step: int
    shaping: float
    relay: Relay | None = None
    second_goals: GoalMixture | None = None
    mirrors: Mirrors | None = None
    transform: Transform | None = None
    sequence: Sequences | None = None
    averages: Averages | None = None

    def relay_rows(self, size: int) -> int:
        """How many rows, at the end of a batch, get the relay's goals."""
        return min(round(self.relay.share * size), size - 1) if self.relay else 0

    def build(
        self, rows: Rows, goals: Array, original: Array, weight: Array, random: np.random.Generator
    ) -> Batch:
        """A batch with the shape of `weight` [..., B], from rows [R], goals [R, G] and `original` [R]."""
        relayed = np.zeros(weight.shape, bool)
        if self.relay:
            size = weight.shape[-1]
            relayed[..., size - self.relay_rows(size) :] = True
            (index,) = relayed.ravel().nonzero()
            goals[index], original[index] = self.relay.goals(rows.select(index), random), False
        batch = self._gather(rows, goals, original, weight, relayed, self.averages)
        if self.second_goals:
            goals, original = self.second_goals.draw(rows, random)
            batch = replace(batch, second=self._gather(rows, goals, original, weight, relayed & False))
        return (
            self.mirrors.reflect(batch, self.mirrors.codes(weight.shape, random)) if self.mirrors else batch
        )

    def _gather(
        self,
        rows: Rows,
        goals: Array,
        original: Array,
        weight: Array,
        relayed: Array,
        averages: Averages | None = None,
    ) -> Batch:
        store, drawn, shown = self.store, rows.ids.reshape(weight.shape), rows.state
        if self.sequence:
            rows, shown, trained = self.sequence.around(rows)
            goals, original = (values.repeat(self.sequence.length, axis=0) for values in (goals, original))
            relayed = relayed[..., None].repeat(self.sequence.length, axis=-1)
            weight = weight[..., None] * trained.reshape(relayed.shape)
        (relay_index,) = relayed.ravel().nonzero()

        def goals_at(states: Array) -> Array:
            if not store.has_moving_goals:
                return goals
            return np.where(original[:, None], store.desired(states), goals)

        def score(ids: Array, states: Array) -> tuple[Array, Array]:
            reached = states + 1
            extras = store.extras(ids, memory=False)
            reward, ended = judge(self.task, store.achieved(reached), goals_at(states), extras)
            if store.has_bonuses:
                reward += store.column("bonus", ids)
            if self.relay:
                points = goals.take(relay_index, axis=0)
                reward[relay_index] = self.relay.reward(reached.take(relay_index), points)
                ended = ended & ~relayed.ravel()
            return reward, (ended | store.column("crashed", ids) if store.has_crashes else ended)

        returns = n_step_returns(rows, score, self.gamma, self.n_step)
        if averages and (limits := self.task.reward_range):
            rewarded = returns.first_reward > sum(limits) / 2
            if self.relay or self.sequence:
                rewarded = rewarded[(~relayed & (weight > 0)).ravel()]
            averages.record("replay/rewarded_share", np.count_nonzero(rewarded) / max(len(rewarded), 1))

        shape, goal_shape = weight.shape, (*weight.shape, goals.shape[1])
        ids, reached = rows.ids.reshape(shape), rows.state + returns.steps
        extras = store.extras(ids, memory=not self.sequence)
        if self.sequence:
            extras["steps"] = (reached - rows.state).reshape(shape)
            if f"extras.{HIDDEN}" in store.layout:
                extras[HIDDEN] = store.column(f"extras.{HIDDEN}", ids[..., 0])
        batch = Batch(
            ids=drawn,
            state=store.state(shown.reshape(shape), goals_at(rows.state).reshape(goal_shape)),
            action=store.column("action", ids),
            reward=returns.reward.reshape(shape),
            discount=returns.discount.reshape(shape),
            weight=weight,
            next_state=store.state(reached.reshape(shape), goals_at(reached).reshape(goal_shape).copy()),
            relay=relayed if self.relay else None,
            extras=extras,
        )
        if self.shaping:
            gain = progress(self.task, batch.state, batch.next_state) * ~relayed
            batch = replace(batch, reward=batch.reward + self.shaping * gain)
        if self.transform:
            first, last = (store.state(end.reshape(shape)) for end in (rows.first, rows.final))
            return self.transform(batch, first, last)
        return batch
