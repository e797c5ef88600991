"""Turns the interleaved steps of N environments, or flat arrays of transitions, into whole episodes."""

import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from herl.core.types import Array, Episode, State, StateDict, Step
from herl.errors import InputError
from herl.replay.store import columns as fields
from herl.replay.store.columns import Columns, Layout


class EpisodeAssembler:
    """Hands the episodes that end in a step to `deliver`: a buffer's `add_episodes`, or a queue's `put`.

    If `deliver` raises, the step counts as not taken. A step that does not begin where its environment's last
    one ended begins a new episode, and the open one is delivered as truncated.
    """

    def __init__(self, deliver: Callable[[list[Episode]], object], max_length: int | None = None) -> None:
        self._deliver, self._max_length = deliver, max_length
        self._lengths = np.zeros(0, np.int64)
        self._states: Columns = {}
        self._rows: Columns = {}
        self.layout: Layout = {}
        self._reached: list[bytes] = []
        """The last step's next states. Comparing bytes first spares most steps the search for gaps."""

    def __len__(self) -> int:
        """The transitions of the episodes still open."""
        return int(self._lengths.sum())

    def add(self, state: State, action: Array, step: Step, layout: Layout | None = None) -> None:
        """Take one step [N, ...] from `state`. It must fit `layout`, by default that of the first step."""
        before, after = fields.state_columns(state), fields.state_columns(step.reached)
        rows = fields.row_columns(action, step.reward, step.extras)
        count = rows["reward"].size
        layout = layout or self.layout or fields.describe(before | rows)
        fields.check(layout, before, rows, count, count)
        fields.check(layout, after, rows, count, count)
        terminated = fields.as_flags("terminated", step.terminated, (count,))
        truncated = fields.as_flags("truncated", step.truncated, (count,))
        if count != len(self._lengths) or layout != self.layout:
            if len(self):
                raise InputError(
                    f"Episodes of {len(self._lengths)} environments are open, but this step has {count}. "
                    "Close the open episodes first."
                )
            self._lengths = np.zeros(count, np.int64)
            self._states, self._rows = (_allocate(part, layout) for part in (before, rows))
        envs = np.arange(count)
        if self._reached != [column.tobytes() for column in before.values()]:
            self._close_at_gaps(before, envs, layout)
        self._make_room()

        lengths = self._lengths + 1
        for name, column in self._states.items():
            column[self._lengths, envs] = before[name]
            column[lengths, envs] = after[name]
        for name, column in self._rows.items():
            column[self._lengths, envs] = rows[name]
        ended = np.logical_or(terminated, truncated).nonzero()[0].tolist()
        if ended:
            kept = lengths if step.discarded is None else lengths - step.discarded
            ends = np.c_[terminated, np.zeros(count, bool) if step.stranded is None else step.stranded]
            self._deliver([self._episode(env, kept[env], *ends[env].tolist()) for env in ended if kept[env]])
            lengths[ended] = 0
        self._lengths, self.layout = lengths, layout
        self._reached = [column.tobytes() for column in after.values()]

    def close(self) -> None:
        """Deliver the open episodes as if time had run out."""
        if len(self):
            lengths = self._lengths.tolist()
            self._deliver([self._episode(env, size, False) for env, size in enumerate(lengths) if size])
            self._lengths[:] = 0

    def _close_at_gaps(self, before: Columns, envs: Array, layout: Layout) -> None:
        """A state is stored once, so across a gap it would overwrite the last transition's next state."""
        gaps = np.zeros(len(envs), bool)
        for name, column in self._states.items():
            # A new goal may be set between two steps.
            if name != "desired_goal":
                gaps |= fields.differs(column[self._lengths, envs], before[name], layout[name][1])
        if broken := np.logical_and(gaps, self._lengths).nonzero()[0].tolist():
            warnings.warn(
                "A step does not begin where the last one ended, so it begins a new episode. Mark each "
                "episode's last step as truncated, give each environment its own `env`, or use "
                "add_transitions for independent transitions.",
                stacklevel=4,
            )
            self._deliver([self._episode(env, self._lengths[env], False) for env in broken])
            self._lengths[broken] = 0

    def _make_room(self) -> None:
        longest = int(self._lengths.max(initial=0)) + 1
        if self._max_length is not None and longest > self._max_length:
            raise InputError(
                f"An episode is longer than the buffer ({self._max_length} transitions). "
                "Raise the capacity, or give the environment a time limit."
            )
        if longest >= len(self._rows["reward"]):
            for columns in self._states, self._rows:
                columns |= {name: np.concatenate([old, np.zeros_like(old)]) for name, old in columns.items()}

    def _episode(self, env: int, length: int, terminated: bool, stranded: bool = False) -> Episode:
        states = {name: column[: length + 1, env].copy() for name, column in self._states.items()}
        rows = {name: column[:length, env].copy() for name, column in self._rows.items()}
        extras = fields.group(rows, "extras.")
        return Episode(fields.to_state(states), rows["action"], rows["reward"], terminated, extras, stranded)

    def state_dict(self) -> StateDict:
        used = self._lengths.max(initial=0) + 1
        states, rows = (
            {name: column[:used].copy() for name, column in part.items()}
            for part in (self._states, self._rows)
        )
        layout = fields.layout_to_lists(self.layout)
        return {"lengths": self._lengths.copy(), "states": states, "rows": rows, "layout": layout}

    def load_state_dict(self, state: StateDict) -> None:
        self._lengths, self.layout = state["lengths"].copy(), fields.layout_from_lists(state["layout"])
        self._reached = []
        self._states, self._rows = (
            {name: column.copy() for name, column in state[part].items()} for part in ("states", "rows")
        )


def split_episodes(
    before: Columns, rows: Columns, after: Columns, terminated: Array, truncated: Array, layout: Layout
) -> Iterator[Episode]:
    """Transitions [n, ...] as episodes. One also ends where the following transition begins elsewhere."""
    ends = terminated | truncated
    ends[-1:] = True
    for name in before:
        ends[:-1] |= fields.differs(after[name][:-1], before[name][1:], layout[name][1])
    for first, stop in pairwise([0, *(ends.nonzero()[0] + 1).tolist()]):
        states = {
            name: np.concatenate([before[name][first:stop], after[name][stop - 1 : stop]]) for name in before
        }
        own = {name: column[first:stop] for name, column in rows.items()}
        extras = fields.group(own, "extras.")
        yield Episode(
            fields.to_state(states), own["action"], own["reward"], bool(terminated[stop - 1]), extras
        )


def _allocate(example: Columns, layout: Layout) -> Columns:
    """Columns [time, N, ...]. They keep float64 until the episode's rewards have been explained."""
    return {
        name: np.zeros((1, *value.shape), np.promote_types(value.dtype, layout[name][1]))
        for name, value in example.items()
    }
