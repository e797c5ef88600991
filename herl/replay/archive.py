"""The half of the buffer that takes experience in and reads it back as it was."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from herl.core.types import Array, Batch, Episode, Extras, GoalTask, State, Step
from herl.errors import require
from herl.replay.flat_observations import FunctionTask
from herl.replay.returns import goal_free_outcome
from herl.replay.stage import Stage
from herl.replay.store import Store
from herl.replay.store import columns as fields
from herl.replay.store.episodes import EpisodeAssembler


class Archive:
    """Checks steps and episodes, stores them, and tells the stages."""

    def __init__(self, capacity: int, task: GoalTask | None, gamma: float) -> None:
        self._store, self._gamma = Store(capacity), gamma
        # Without a task, all of a reward is bonus and every termination is a crash.
        self._task = FunctionTask(_no_reward) if task is None else task
        self._stages: dict[str, Stage] = {}
        self._open: dict[str, EpisodeAssembler] = {}

    def __len__(self) -> int:
        """The rows that can be sampled: those of finished episodes."""
        return len(self._store)

    @property
    def capacity(self) -> int:
        return self._store.capacity

    @property
    def open_rows(self) -> int:
        """The rows that wait for their episode to end."""
        return sum(map(len, self._open.values()))

    @property
    def ids(self) -> range:
        """The ids of the stored rows, oldest first. An id is never used twice."""
        return range(self._store.start, self._store.stop)

    @staticmethod
    def bytes_needed(capacity: int, example: Episode) -> int:
        """The memory of a full buffer of episodes like `example`. Priorities add 10 bytes a row."""
        return Store(capacity).bytes_needed(example)

    def add_episodes(self, episodes: Iterable[Episode]) -> Array:
        """Store all of the episodes or, if one is bad, none. Returns their row ids."""
        layout, accepted, first = self._layout(), [], self._store.stop
        for given in episodes:
            episode, layout = self._store.validate(given, layout)
            for stage in self._stages.values():
                stage.check(episode)
            accepted.append((episode, goal_free_outcome(self._task, episode)))
        for episode, outcome in accepted:
            ids = self._store.append(episode, layout, *outcome)
            for stage in self._stages.values():
                stage.added(ids, episode)
        return np.arange(first, self._store.stop)

    def add_vector_step(self, state: State, action: Array, step: Step) -> None:
        """Add what followed `action` [N, ...] in `state` [N, ...]. Rows wait for their episode's end."""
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
    ) -> None:
        """Add one step of environment number `env`.

        A state is a `State`, a goal environment's dict, or a bare observation if there are no goals.
        """
        before, after = (fields.one_state(each) for each in (state, next_state))
        rows = {name: value[None] for name, value in fields.row_columns(action, reward, extras or {}).items()}
        flags = np.array([[bool(terminated)], [bool(truncated)]])
        step = Step(after, after, rows["reward"], flags[0], flags[1], flags[0], fields.group(rows, "extras."))
        self._assembler(str(env)).add(before, rows["action"], step, self._layout())

    def close_open_episodes(self) -> None:
        """Store the unfinished episodes as truncated, so that the next steps begin new ones."""
        for assembler in self._open.values():
            assembler.close()

    def _assembler(self, source: str) -> EpisodeAssembler:
        if source not in self._open:
            self._open[source] = EpisodeAssembler(self.add_episodes, self.capacity)
        return self._open[source]

    def _layout(self) -> fields.Layout:
        return self._store.layout or next((each.layout for each in self._open.values() if each.layout), {})

    def read(self, ids: Any) -> Batch:
        """Single steps [...] as they were stored. `read(buffer.ids)` is everything, in time order."""
        store, ids = self._store, fields.as_array("ids", ids)
        require(
            ids.size and ids.dtype.kind in "iu" and store.start <= ids.min() and ids.max() < store.stop,
            f"Give ids of stored rows, which are now {self.ids}.",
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


def _no_reward(achieved: Array, goal: Array, extras: Extras) -> Array:
    return np.zeros(len(goal), np.float32)
