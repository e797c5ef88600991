"""Where a log's episodes end, by its flags and by whether each row continues the last."""

from typing import NamedTuple

import numpy as np

from herl.core import Array, require
from herl.datasets.table import Table

ENDS = "(ends)"
FLAGS = {
    "end": "episode_ends?",
    "start": "episode_starts?|is_first",
    "truncated": "truncations?|truncated|timeouts?",
    "terminated": "terminations?|terminated",
    "mask": "masks?",
    "done": r"terminals?|(next\.)?dones?",
    "valid": "valids?",
}
"""The names of each kind of flag. A mask is 0 where the task ends, and a row that is not valid is no step."""
JUMP = 2.5
"""A state that moves this many times as far as in an average step may have been reset."""
NO_ENDS = (
    "does not say where its episodes end. Set columns.episode to the column with their ids, or to the number "
    "of rows in each. Or save 'episode_ends', which is True in the last row of each episode."
)
Flags = dict[str, Array]
"""By kind, flags [R] that are True where an episode may end."""


class Endings(NamedTuple):
    """[R] flags each."""

    is_last: Array
    has_outcome: Array
    """On a last row: the log holds the state after its action."""
    is_only_a_state: Array
    """On a last row: it holds the episode's last state, and its action was never taken."""
    terminated: Array


def find_endings(table: Table, is_complete: bool) -> Endings:
    """`is_complete` says that the table's `ENDS` are meant to be all the ends that there are."""
    only_states = _drop_invalid_rows(table)
    flags, (distances, breaks) = read_flags(table), _movement(table)
    ends, truncated = table.arrays[ENDS] | only_states, flags.get("truncated", np.zeros_like(breaks))
    flagged = np.any([truncated, *flags.values()], axis=0)
    if not (is_complete or table.settings.axes or breaks.any()):
        _refuse_interleaved(table)
    is_inside = ~(ends | flagged | breaks)
    jumps = distances > JUMP * distances[is_inside].mean() if is_inside.any() else breaks
    cause = f"{table.name}: the next state of a row is mostly not the state of the next row"
    advice = "Keep the rows in order, or name their episodes with columns.episode."
    require(not _mostly(breaks, ~ends), f"{cause}. {advice}")
    is_late = not _mostly(jumps | ends, flagged) and _mostly(jumps | ends, np.roll(flagged, 1))
    if is_late and flagged.sum() > 2:
        table.notes.append("each reset takes a row of its own, as in Gymnasium's vector environments")
        flags = {kind: np.append(False, values[:-1] & ~ends[:-1]) for kind, values in flags.items()}
        truncated = flags.get("truncated", truncated)
        only_states = np.any([only_states, *flags.values()], axis=0)
    is_complete |= bool((breaks & ~ends).any())
    ends |= only_states | breaks | truncated
    terminated = _apply_done_flags(table, flags, ends, jumps, is_complete)
    if not is_complete:
        require(ends[:-1].any() or flagged[-1], f"{table.name} {NO_ENDS}")
        ends |= _time_limit(table, jumps, ends) & _mostly(jumps, flagged)
    if flagged.any() and not (flagged[-1] or only_states[-1] or is_complete):
        table.notes.append("the rows after the last episode end are one more episode")
    names = [name for role in ("observation", "achieved_goal") for name, _ in table.columns(role).values()]
    # Some loggers see only the state after the reset, and store that as the next one.
    is_reset = flagged & _mostly(jumps, ends & flagged & ~breaks & ~table.arrays[ENDS])
    has_outcome = ends & all(map(table.following, names)) & ~only_states & ~is_reset
    return Endings(ends, has_outcome, only_states, terminated)


def _apply_done_flags(table: Table, flags: Flags, ends: Array, jumps: Array, is_complete: bool) -> Array:
    """Add to `ends` the flags that end an episode rather than report success. Returns [R] terminations."""
    terminated, shows_resets = np.zeros_like(ends), ends[:-1].any() and _mostly(jumps[:-1], ends[:-1])
    for kind in (kind for kind in ("terminated", "mask", "done") if kind in flags):
        name, inner = table.find(FLAGS[kind]), flags[kind] & ~ends
        is_held = (inner & np.roll(flags[kind], -1)).sum() > inner.sum() / 4
        if inner.any() and (is_held or is_complete or shows_resets) and not _mostly(jumps, inner):
            table.notes.append(f"the episodes go on after '{name}', so it is taken to report success")
            ends |= (lasts := inner & ~np.roll(flags[kind], -1)) & _mostly(jumps, lasts)
            continue
        ends |= flags[kind]
        # OGBench's 'terminals' are time limits. D4RL's are not, and have 'timeouts' beside them.
        if kind != "done" or "truncated" in flags:
            terminated |= flags[kind] & ~(flags["truncated"] if kind == "done" else np.False_)
        else:
            table.notes.append(f"'{name}' marks where a recording stops, and not a success or a crash")
    return terminated


def read_flags(table: Table) -> Flags:
    names = {kind: table.find(FLAGS[kind]) for kind in ("truncated", "terminated", "mask", "done")}
    return {kind: _flags(table, name) ^ (kind == "mask") for kind, name in names.items() if name}


def marked_ends(table: Table) -> Array:
    """[R] the ends that the log names outright, by flags or by the numbers of rows."""
    ends, given = np.zeros_like(table.arrays[ENDS]), table.settings.episode
    if name := table.find(FLAGS["start"]):
        ends |= np.roll(_flags(table, name), -1)
    if isinstance(given, str) and table.arrays.get(given, np.empty(0)).dtype == bool:
        ends |= _flags(table, given)
    if not (name := table.find(FLAGS["end"])):
        return ends
    rows, count = table[name].ravel(), len(ends)
    if rows.dtype == bool or (len(rows) == count and rows.max() <= 1):
        require(_flags(table, name).any(), f"{table.name} {NO_ENDS}")
        return ends | _flags(table, name)
    # The last number shows whether they name an episode's last row, or the row after it.
    lasts = rows.astype(int) - (rows[-1] == count) if len(rows) else rows
    require(
        (rows % 1 == 0).all() and (np.diff(lasts, prepend=-1) > 0).all() and count - 1 in lasts[-1:],
        f"{table.name}: '{name}' must hold a flag for each of the {count:,} actions, or rising row numbers "
        f"that end with {count:,}, such as numpy.cumsum(lengths).",
    )
    ends[lasts] = True
    return ends


def _flags(table: Table, name: str) -> Array:
    values, count = table[name], len(table.arrays[ENDS])
    size = f"{len(values):,} rows, but there are {count:,} actions"
    require(len(values) == count, f"{table.name}: '{name}' has {size}. Give one row for each action.")
    is_valid = values.size == count and ((values == 0) | (values == 1)).all()
    require(is_valid, f"{table.name}: '{name}' must hold True or False for each action.")
    return values.ravel().astype(bool)


def _drop_invalid_rows(table: Table) -> Array:
    """Such rows are padding, except that OGBench marks each last state so. Returns [R] flags on those."""
    if not (name := table.find(FLAGS["valid"])):
        return np.zeros_like(table.arrays[ENDS])
    is_valid = _flags(table, name)
    is_lone = ~is_valid & np.roll(is_valid, 1) & np.roll(is_valid, -1)
    is_state = is_lone & ~is_blank(table.first("observation"))
    table.arrays[ENDS] |= ~np.roll(is_valid | is_state, -1)
    table.take(is_valid | is_state)
    return is_state[is_valid | is_state]


def _movement(table: Table) -> tuple[Array, Array]:
    """[R] each: how far the state of the next row is, and whether the row names another next state."""
    distances, breaks = np.zeros(len(table.arrays[ENDS]), np.float32), np.zeros_like(table.arrays[ENDS])
    for name in dict.fromkeys(name for name, _ in table.columns("observation").values()):
        before, following = table[name].reshape(len(breaks), -1), table.following(name)
        after = np.reshape(table[following or name], (len(table[following or name]), -1))
        require(after.shape == before.shape, f"{table.name}: '{following}' and '{name}' differ in shape.")
        for index in range(0, before.shape[1] if len(breaks) > 1 else 0, 1 + before.shape[1] // 32):
            now = np.nan_to_num(before[:, index].astype(float), posinf=0, neginf=0)
            steps = np.abs(np.diff(now))
            # In units of each number's usual step, and capped, so that no single number decides.
            distances[:-1] += np.minimum(steps / (steps.mean() or 1), 10)
            if following:
                rounding = 1e-3 * steps.mean() + (after.dtype != before.dtype) * 1e-7 * np.abs(now[1:])
                breaks[:-1] |= np.abs(after[:-1, index] - before[1:, index].astype(float)) > rounding
    return distances, breaks


def _refuse_interleaved(table: Table) -> None:
    """The rows of several copies in turn are closer to the row a few further on than to the next."""
    states = table.first("observation")[:2000]
    states = states.reshape(len(states), -1)[:, :32]
    step = is_time(states[:, None])[1]
    for copies in range(2, min(129, len(states) // 15)):
        whole = states[: len(states) // copies * copies]
        is_ordered, own = is_time(whole.reshape(-1, copies, states.shape[1]))
        require(
            not is_ordered or 3 * own > step,
            f"The rows of {table.name} seem to take turns between {copies} copies. Give their ids as "
            f"columns.episode, or save arrays [steps, {copies}, ...]. If they do not, set columns.axes=rows.",
        )


def _time_limit(table: Table, jumps: Array, ends: Array) -> Array:
    """[R] resets that no flag marks. Contacts make a state jump too, but at no fixed step of an episode."""
    firsts = np.flatnonzero(np.roll(ends, 1))
    ages = np.arange(len(ends)) + 1 - firsts[ends.cumsum() - ends]
    counts = np.bincount(ages[jumps & ~ends], minlength=1)
    limit = int((counts > 0.7 * counts.max()).argmax())
    is_due = (ages % max(limit, 1) == 0) & ~ends
    if limit < 3 or is_due.sum() < 4 or ages.max() <= 2 * limit or not _mostly(jumps, is_due):
        return np.zeros_like(ends)
    table.notes.append(f"the state jumps after {limit} steps, which is taken for a time limit")
    return is_due


def is_time(states: Array) -> tuple[bool, float]:
    """Whether states [n, m, size] drift apart along the first axis, and the distance between neighbours."""
    scaled = np.nan_to_num(states.astype(float), posinf=0, neginf=0)
    scaled /= scaled.std(axis=(0, 1)) + 1e-30
    near, far = (np.linalg.norm(scaled[lag:] - scaled[:-lag], axis=-1) for lag in (1, 2))
    if not (near.any() and far.any()):
        return False, np.inf
    # Two steps of a random walk go 1.4 times as far as one. Other copies are all equally far.
    step = float(np.median(near[near > 0]))
    return bool(np.median(far[far > 0]) > 1.2 * step), step


def is_blank(values: Array) -> Array:
    """[R] whether a row holds only zeros or NaN."""
    return ((values == 0) | (values != values)).all(axis=tuple(range(1, values.ndim)))


def _mostly(values: Array, where: Array) -> bool:
    return bool((values & where).sum() > 0.6 * where.sum())
