"""Bringing a log to one row for each action, in the order of time, whatever axes and padding it has.

A state after an action that no later row holds goes into an array named `next_NAME`. The ends of episodes
that files, axes, lengths, ids or a clock show go into the array `ENDS`.
"""

from dataclasses import replace

import numpy as np

from herl.core import Array, InputError, require
from herl.datasets.ends import ENDS, FLAGS, is_blank, is_time, marked_ends, read_flags
from herl.datasets.table import Table

IDS = "episode(_ids?|_index|_number)?"
CLOCK = "frame(_index)?|(time_?)?step|t|time(stamp)?"


def as_rows(name: str, tables: list[Table]) -> tuple[Table, bool]:
    """One table for all, and whether its `ENDS` are meant to be all the ends that there are."""
    is_complete = any([_flatten(table) for table in tables]) or len(tables) > 1  # noqa: C419
    first, count = tables[0], len(tables[0].arrays[ENDS])
    table = replace(first, name=name, arrays=dict(first.arrays))
    for key, values in first.arrays.copy().items():
        parts = [each.arrays.pop(key, np.empty(())) for each in tables]
        if tables[1:] and values.shape[:1] == (count,) and not key.lower().startswith("action_"):
            fits = [each.ndim and each.shape[1:] == values.shape[1:] for each in parts]
            table.arrays[key] = np.concatenate(parts) if all(fits) else np.empty(())
            misfit = f"{tables[np.argmin(fits)].name}: '{key}' is missing, or unlike that of {first.name}."
            require(all(fits) or key not in table.used, misfit)
    return table, _sort(table) or is_complete


def _flatten(table: Table) -> bool:
    """Give the table one row for each real action. Returns whether it has shown all its episodes' ends."""
    axis, shape = _time_axis(table), table.first("action").shape
    lines, is_told = 1 if axis is None else shape[1 - axis], axis == 1
    for name, values in table.arrays.items():
        if axis is not None and values.ndim > 1 and values.shape[1 - axis] == lines:
            table.arrays[name] = values.swapaxes(0, 1 - axis).reshape(-1, *values.shape[2:])
    require(count := len(table.first("action")), f"{table.name} holds no action. Record some episodes.")
    step = np.arange(count) % (count // lines)
    line_ends, is_real = step == step[-1], np.ones(count, bool)
    ends = table.arrays[ENDS] = line_ends.copy()
    if name := table.find("(episode_)?lengths?"):
        lengths, is_told = table[name].ravel().astype(int), True
        advice = f"{table.name}: '{name}' must add up to the {count:,} actions, or fit the padded episodes."
        require(lengths.min() >= 0, advice)
        if lengths.sum() == count:
            ends[lengths.cumsum() - 1] = True
        else:
            require(len(lengths) == lines and lengths.max() <= count // lines, advice)
            is_real = step < lengths.repeat(count // lines)
    ends |= marked_ends(table)
    _split_off_last_states(table, [line_ends, ends, np.any([ends, *read_flags(table).values()], axis=0)])
    if axis is not None:
        # Zeros or NaN at the end of a line are padding too.
        outcomes = [table[table.following(name) or name] for name in table.state_names()[:1]]
        is_empty = np.all([is_blank(each) for each in (table.first("action"), *outcomes)], axis=0)
        is_real &= ~np.logical_and.accumulate(is_empty.reshape(lines, -1)[:, ::-1], axis=1)[:, ::-1].ravel()
    if not is_real.all():
        require(is_real.any(), f"{table.name} holds only padding. Record some episodes.")
        table.notes.append(f"{count - is_real.sum():,} rows are padding, and are left out")
        ends |= ~np.roll(is_real, -1)
        table.take(is_real)
    return is_told


def _split_off_last_states(table: Table, candidates: list[Array]) -> None:
    """An array may have a further row for each episode. The first of the ends [R] that fits says where."""
    count, key = len(candidates[0]), _ids(table)
    candidates.append(candidates[0] | np.append(key[1:] != key[:-1], True))
    for name in table.state_names():
        if len(values := table[name]) == count:
            continue
        lasts = next((each for each in candidates if len(values) == count + each.sum()), None)
        if lasts is None:
            raise InputError(
                f"{table.name}: '{name}' has {len(values):,} rows, but there are {count:,} actions. "
                "Give one row for each action, and perhaps one more for each episode's last state."
            )
        before = np.arange(count) + lasts.cumsum() - lasts
        table.arrays[name], table.arrays[f"next_{name}"] = values[before], values[1:][before]


def _time_axis(table: Table) -> int | None:
    """1 for arrays [episodes, steps, ...], 0 for [steps, copies, ...], and None for [rows, ...]."""
    actions, states, given = table.first("action"), table.first("observation"), table.settings.axes
    marks = [table.arrays[name] for name in map(table.find, ("rewards?", *FLAGS.values())) if name]
    has_axes = min(states.ndim, actions.ndim) > 1
    spare = np.subtract(states.shape[:2], actions.shape[:2]).tolist() if has_axes else []
    could_be = spare in ([0, 0], [0, 1], [1, 0])
    if given:
        require(given == "rows" or could_be, f"{table.name} has no arrays that fit columns.axes={given}.")
        return {"rows": None, "steps_copies": 0, "episodes_steps": 1}[given]
    has_grid = any(each.shape[:2] == actions.shape[:2] and each.size > len(each) for each in marks)
    has_rows = any(each.shape == actions.shape[:1] for each in marks)
    if not could_be or has_rows or not (has_grid or max(states.ndim, actions.ndim) > 2):
        return None
    if any(spare) or 1 in actions.shape[:2]:
        return int(np.argmax(spare if any(spare) else actions.shape[:2]))
    corner = states[:200, :200].reshape(*states[:200, :200].shape[:2], -1)[..., :32]
    (first, first_step), (second, second_step) = is_time(corner), is_time(corner.swapaxes(0, 1))
    is_usual = all(each[:, -1].all() for each in marks if each.dtype == bool)
    if (second and not (first and first_step < second_step)) or (not first and is_usual):
        return 1
    require(
        first and (not second or len(states) > 4 * states.shape[1]),
        f"{table.name}: its arrays of shape {states.shape} could be [episodes, steps, ...] or "
        "[steps, copies, ...]. Set columns.axes=episodes_steps or columns.axes=steps_copies.",
    )
    table.notes.append("its arrays are [steps, copies, ...]")
    return 0


def _ids(table: Table) -> Array:
    """[R] a number for each row's episode, as far as the log names any."""
    given, count = table.settings.episode, len(table.arrays[ENDS])
    if isinstance(given, int):
        require(given and count % given == 0, f"{table.name} has {count:,} rows, no multiple of {given}.")
        return np.arange(count) // given
    name = table.named(given, "episode")[0][0] if given else table.find(IDS)
    if not name or (ids := table.arrays[name].ravel()).dtype == bool or (len(ids) != count and not given):
        return np.zeros(count, int)
    table.used.add(name)
    require(len(ids) == count, f"{table.name}: '{name}' has {len(ids):,} ids for {count:,} actions.")
    for row in np.flatnonzero((ids != ids) | np.equal(ids, None))[:1]:  # type: ignore[call-overload]
        raise InputError(f"{table.name}: '{name}' is empty in its row {row + 1:,}. Fill or delete the row.")
    return np.unique(np.char.strip(ids.astype(str)) if ids.dtype == object else ids, return_inverse=True)[1]


def _sort(table: Table) -> bool:
    """Bring each episode's rows together and into order. Returns whether the rows name their episodes."""
    ids, ends, clock = _ids(table), table.arrays[ENDS], table.arrays.get(table.find(CLOCK), np.empty(0))
    has_clock, has_ids = clock.size == len(ids) and clock.dtype.kind in "iufM", bool(ids.any())
    times = clock.ravel().astype(float) if has_clock else np.arange(len(ids), dtype=float)
    key = ids + (ids.max() + 1) * (ends.cumsum() - ends)
    # Ids or times that come again belong to later episodes, unless the episodes take turns row by row.
    order = np.lexsort((times, key))
    is_unique = (np.diff(key[order]) != 0) | (np.diff(times[order]) != 0)
    is_shuffled = is_unique.all() and 3 * (np.diff(times) < 0).sum() > len(key)
    if is_shuffled or 2 * np.count_nonzero(np.diff(key)) > len(key):
        order = order if is_unique.all() else key.argsort(kind="stable")
        table.take(order)
        key, times = key[order], times[order]
    ticks = np.diff(times)
    # No transition leads across the rows that a counter shows to be lost.
    is_lost = (ticks > 1) & (has_clock and clock.dtype.kind in "iu" and np.median(ticks) == 1)
    table.arrays[ENDS] = np.append((np.diff(key) != 0) | (ticks < 0) | is_lost, True)
    return has_ids or bool(table.settings.episode or table.find(IDS) or table.find(FLAGS["end"]))
