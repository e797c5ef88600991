"""Experience in the forms that other libraries use: single steps, flat arrays and flat observations."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from herl.core import Array, Episode, Extras, InputError, State, Step, require
from herl.replay.store import Layout, as_array, checked_steps, differs, state_columns, to_episode, to_state


def as_state(given: Any, leading: tuple[int, ...] = ()) -> State:
    """Convert a goal environment's dict, or a bare observation with these leading axes, to a `State`."""
    if isinstance(given, Mapping) and ("achieved_goal" in given or "desired_goal" in given):
        require(given.keys() >= set(State._fields), f"A state needs the keys {State._fields}.")
        rest = {key: value for key, value in given.items() if key not in State._fields[1:]}
        observation = rest if len(rest) > 1 else rest["observation"]
        return State(observation, given["achieved_goal"], given["desired_goal"])
    return given if isinstance(given, State) else State(given, *np.zeros((2, *leading, 0), np.float32))


def as_vector_step(
    state: Any, action: Any, reward: Any, next_state: Any, terminated: Any, truncated: Any, extras: Extras
) -> tuple[State, Array, Step]:
    """One environment's step, as the state, action and `Step` of N = 1 environments."""
    columns = (state_columns(as_state(each)) for each in (state, next_state))
    before, after = (to_state({name: value[None] for name, value in each.items()}) for each in columns)
    terminated = as_array("terminated", False if terminated is None else terminated).ravel()
    truncated = as_array("truncated", False if truncated is None else truncated).ravel()
    extras = {key: as_array(f"extras.{key}", value)[None] for key, value in extras.items()}
    step = Step(after, after, as_array("reward", reward)[None], terminated, truncated, terminated, extras)
    return before, as_array("action", action)[None], step


def split_transitions(
    state: Any, action: Any, reward: Any, next_state: Any, flags: list[Any], extras: Extras, layout: Layout
) -> tuple[list[Episode], Layout]:
    """Check flat arrays [n, ...] and cut them into episodes. `flags` are `terminated` and `truncated`."""
    count = as_array("reward", reward).size
    terminated, truncated = (np.zeros(count, bool) if each is None else each for each in flags)
    state, next_state = as_state(state, (count,)), as_state(next_state, (count,))
    step = Step(next_state, next_state, reward, terminated, truncated, terminated, extras)
    before, rows, after, terminated, truncated, layout = checked_steps(state, action, step, layout)
    ends = terminated | truncated
    ends[-1:] = True
    for name in before:  # An episode also ends where the following transition begins in another state.
        ends[:-1] |= differs(after[name][:-1], before[name][1:], layout[name][1])
    episodes = []
    for first, stop in pairwise([0, *(ends.nonzero()[0] + 1).tolist()]):
        last = slice(stop - 1, stop)
        states = {name: np.concatenate([before[name][first:stop], after[name][last]]) for name in before}
        own_rows = {name: column[first:stop] for name, column in rows.items()}
        episodes.append(to_episode(states, own_rows, bool(terminated[stop - 1])))
    return episodes, layout


def as_priorities(given: Any, count: int) -> Array:
    """[count] checked priorities, from one number or from one for each transition."""
    priorities = as_array("priority", given)
    require(priorities.shape in ((), (count,)), "Give one priority, or one for each transition.")
    if priorities.dtype.kind == "U" or not np.all((priorities >= 0) & (priorities < np.inf)):
        raise InputError("A priority is NaN, infinite or negative. Give numbers of 0 or more.")
    return np.full(count, priorities, np.float64)


class FlatObservations:
    """Converts between states and flat observations [..., F] that hold the desired goal at `goal_entries`.

    `to_goal` maps the rest of the observation [..., O] to the goal that it achieves [..., G].
    """

    def __init__(self, to_goal: Callable[[Array], Array], goal_entries: Sequence[int] = ()) -> None:
        self._to_goal, self._entries = to_goal, np.array(goal_entries, np.int64)

    def split(self, flat: Any, goal: Any = None) -> State:
        """Give `goal` [..., G] if the observation does not hold it."""
        flat = as_array("observation", flat)
        require((goal is None) == bool(len(self._entries)), "Give either goal_entries or a goal to split.")
        observation = np.delete(flat, self._entries, axis=-1)
        desired = flat[..., self._entries] if goal is None else as_array("goal", goal)
        return State(observation, np.asarray(self._to_goal(observation)), desired)

    def merge(self, state: State) -> Array:
        """The flat observation, with the state's goal at `goal_entries`, or else at the end."""
        joined = np.concatenate([state.observation, state.desired_goal], axis=-1)
        if not len(self._entries):
            return joined
        places = np.concatenate([np.delete(np.arange(joined.shape[-1]), self._entries), self._entries])
        return joined[..., np.argsort(places % joined.shape[-1])]
