"""The order of a table's rows and the ends of its episodes, from all the evidence that it holds."""

from math import prod

import numpy as np

from herl.core.types import Array
from herl.datasets.table import Column, Table
from herl.errors import InputError, require

FLAGS = ("start", "end", "truncated", "terminated", "terminal", "done", "mask")
JUMP = 2.5
"""A state that moves this many times as far as in an average step may have been reset."""
NAME_THE_ENDS = (
    "Name the column of their ids with columns.episode=NAME, or save 'episode_ends'. Give columns.episode=N "
    "if each has N rows, or columns.episode=file if a file is one episode."
)


class Layout:
    """A table has one row for each action. A *run* of rows is a file, a group, or one line of a 3-D array.

    Attributes:
        order: [R] the numbers of the rows in the order of time, without padding. The flags below follow it.
        ends: [R] the row is its episode's last.
        is_cut_off: [R] the row ends an episode, and what the log holds as the next state is not one.
        is_final: [R] the row holds its episode's last state, and no action.
        terminated: [R] the row ends an episode whose task has ended.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.notes, self.action = table, table.notes, table.needed("action")[0]
        self.shape, self.axis = table.numbers(self.action).shape, _time_axis(table)
        sizes = table.sizes[self.action.name]
        if self.axis is not None:
            sizes = np.full(self.shape[0], self.shape[1]) if self.axis else np.tile(sizes, self.shape[1])
        self.sizes, self.run = sizes, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self.count, self.ids = len(self.run), np.empty(0)
        require(self.count, f"{table.name} holds no action. Record some episodes.")
        self.order: Array = np.arange(self.count, dtype=np.int32)
        self.is_complete = False
        """Whether the ends so far are all that there are, so that a flag elsewhere reports a success."""
        self._drop_padding()
        self._sort()
        self._follow_flags()

    def flat(self, column: Column, is_numeric: bool = True) -> Array:
        """The column with its two leading axes, if it has two, joined into one: run after run."""
        values = self.table.numbers(column) if is_numeric else self.table.stored(column)
        if self.axis is None or values.ndim < 2 or values.shape[self.axis] < self.shape[self.axis]:
            return values
        return values.swapaxes(0, 1 - self.axis).reshape(-1, *values.shape[2:])

    def rows(self, column: Column, is_numeric: bool = True) -> Array:
        """[R, ...] a column with one entry for each action."""
        values = self.flat(column, is_numeric)
        self.require_rows(column, len(values) == self.count, "Give one row for each action.")
        return values[self.order]

    def flags(self, column: Column) -> Array:
        values = self.rows(column)
        is_valid = values.size == len(values) and ((values == 0) | (values == 1)).all()
        require(is_valid, f"{self.table.name}: '{column.name}' must hold True or False for each action.")
        return values.ravel().astype(bool)

    def require_rows(self, column: Column, fits: bool, advice: str) -> None:
        table, sizes = self.table, self.table.sizes[column.name]
        if not fits:
            axes = (
                "" if self.axis is None else " If the first axis alone counts steps, set columns.axes=rows."
            )
            size = f"{len(self.flat(column, False)):,} rows, but there are {self.count:,} actions"
            raise InputError(f"{table.name}: '{column.name}' has {size}. {advice}{axes}")
        spare = sizes - table.sizes[self.action.name]
        if np.ptp(spare) and spare.sum() in (0, len(spare)):
            piece = list(table.pieces)[np.abs(spare - spare.mean()).argmax()]
            raise InputError(f"{table.name}, {piece}: '{column.name}' does not line up with the actions.")

    def locate(self, column: Column) -> tuple[Array, Array, Array]:
        """A state's row [R] before each action, its last value [E, ...], and whether that is known [E]."""
        values, lasts, before = self.flat(column), np.flatnonzero(self.ends), self.order
        spare, is_known = len(values) - self.count, np.ones(len(lasts), bool)
        advice = (
            f"Give one row for each action, or {self.count + len(lasts):,} with each episode's last state."
        )
        self.require_rows(column, spare in (0, len(self.sizes), len(lasts)), advice)
        if spare == len(self.sizes):
            before, is_known = before + self.run[before], np.diff(self.run[before[lasts]], append=-1) != 0
        elif spare:
            before = before + np.cumsum(self.ends) - self.ends
        elif following := self.table.following(column):
            return before, self.flat(following)[before[lasts]].reshape(-1, *values.shape[1:]), is_known
        return before, values[before[lasts] + bool(spare)], is_known & bool(spare)

    def _states(self, column: Column) -> tuple[Array, Array | None]:
        """[R, at most 32] some of the numbers before each action, and after it if the log has those."""
        values, following = self.flat(column), self.table.following(column)
        some = slice(None, None, 1 + prod(values.shape[1:]) // 32)
        numbers, at = values.reshape(len(values), -1)[:, some], self.order
        if len(values) == self.count + len(self.sizes):
            at = at + self.run[at]
        elif len(values) != self.count:  # Which rows these are shows only once the episodes are known.
            return np.empty((len(at), 0)), None
        elif following:
            after = self.rows(following)
            fault = f"{self.table.name}: '{following.name}' and '{column.name}' differ in shape."
            require(after[0].size == values[0].size, fault)
            return numbers[at], after.reshape(len(at), -1)[:, some]
        return numbers[at], None

    def _drop_padding(self) -> None:
        table, step = self.table, self.order - (np.cumsum(self.sizes) - self.sizes)[self.run]
        is_real, self.ends = np.ones(self.count, bool), np.zeros(self.count, bool)
        self.is_final = np.zeros(self.count, bool)
        if column := table.column("lengths"):
            lengths = table.numbers(column).ravel().astype(int)
            if len(lengths) == len(self.sizes) and (lengths <= self.sizes).all():
                is_real = step < lengths[self.run]
            else:
                fault = f"{table.name}: '{column.name}' must add up to the {self.count:,} actions."
                require(lengths.sum() == self.count and lengths.min() >= 0, fault)
                self.ends[lengths.cumsum() - 1] = True
            self.is_complete = True
        elif column := table.column("valid"):
            is_real = self.flags(column)
            self.ends, states = is_real & ~np.roll(is_real, -1), self._states(table.needed("observation")[0])
            # OGBench marks each last state so. Padding comes in stretches, or is blank.
            if not (self.ends ^ np.roll(~is_real, -1)).any() and not _is_blank(states[0][~is_real]).all():
                self.ends, self.is_final, is_real = ~is_real, ~is_real, np.ones(self.count, bool)
        elif table.choices.get("axes") != "rows":
            is_blank = np.all([_is_blank(self.rows(each)) for each in table.needed("action")], axis=0)
            for values in map(self.flat, table.needed("observation") if is_blank.any() else ()):
                at = self.order + self.run + 1 if len(values) == self.count + len(self.sizes) else self.order
                is_blank &= len(values) == at[-1] + 1 and values.dtype.kind == "f" and _is_blank(values)[at]
            last = np.full(len(self.sizes), -1)
            np.maximum.at(last, self.run[~is_blank], step[~is_blank])
            is_real = step <= last[self.run]
        require(is_real.any(), f"{table.name} holds only padding. Record some episodes.")
        if not is_real.all():
            self.notes.append(f"{(~is_real).sum():,} rows are padding, and are left out")
        self.order = self.order[is_real]

    def _sort(self) -> None:
        """Bring each episode's rows together by their ids, and into the order of a counter or a clock."""
        table, given = self.table, self.table.choices.get("episode")
        key: Array = self.run[self.order]
        if isinstance(given, int):
            require(len(key) % given == 0, f"{table.name} has {len(key):,} rows, no multiple of {given}.")
            key = self.order // given
        elif column := (table.find(given) if given == "file" else table.column("episode")):
            self.ids = self.flat(column, False).ravel()
            self.ids = self.ids[self.run] if len(self.ids) == len(self.sizes) else self.ids
            self.require_rows(column, len(self.ids) == self.count, "Give one id for each action.")
            ids = self.ids[self.order]
            for row in self.order[(ids != ids) | np.equal(ids, None)][:1]:  # type: ignore[call-overload]
                raise InputError(
                    f"{table.name}: '{column.name}' is empty in its row {row + 1:,}. Fill it in."
                )
            codes = np.unique(
                np.char.strip(ids.astype(str)) if ids.dtype == object else ids, return_inverse=True
            )[1]
            _, firsts, codes = np.unique(
                codes * len(self.sizes) + key, return_index=True, return_inverse=True
            )
            key = firsts[codes]
        self.is_complete |= bool(given or self.ids.size)
        counter, by_time = table.column("step"), np.argsort(key, kind="stable")
        clock, ticks = counter or table.column("time"), np.ones(len(key) - 1)
        if clock and (times := self.flat(clock, False)).dtype.kind in "iufM" and times.size == self.count:
            times = times.ravel()[self.order].astype(float)
            in_time, goes_back = np.lexsort((times, key)), np.diff(times[by_time]) < 0
            repeats = (np.diff(times[in_time]) == 0) & (np.diff(key[in_time]) == 0)
            # A clock that starts again, under the same id or without any, begins a new episode.
            if not repeats.any() and (self.ids.size or goes_back.sum() > len(key) / 2):
                by_time = in_time
            ticks = np.diff(times[by_time])
        self.order = self.order[by_time]
        self.ends, self.is_final = self.ends[self.order], self.is_final[self.order]
        self.ends[:-1] |= (np.diff(key[by_time]) != 0) | (ticks < 0)
        if counter and (ticks > 0).any():  # No transition leads across lost rows.
            self.ends[:-1] |= ticks > 1.5 * np.median(ticks[ticks > 0])

    def _read_flags(self) -> dict[str, Array]:
        """By role. Each is True where an episode may end."""
        flags = {}
        for role in FLAGS:
            if not (column := self.table.column(role)):
                continue
            values = self.flat(column).ravel()
            if role == "end" and values.dtype != bool and (len(values) != self.count or values.max() > 1):
                flags[role] = np.isin(self.order, _last_rows(self.table, values, self.count))
            else:
                flags[role] = ~self.flags(column) if role == "mask" else self.flags(column)
        if "start" in flags:
            flags["end"] = np.roll(flags.pop("start"), -1) | flags.get("end", False)
        return flags

    def _follow_flags(self) -> None:
        table, flags, ends = self.table, self._read_flags(), self.ends
        flagged = np.any([np.zeros_like(ends), *flags.values()], axis=0)
        is_split = self.is_complete or self.axis is not None or "" not in table.pieces
        distances, breaks, is_smooth = _movement(map(self._states, table.needed("observation")), len(ends))
        if breaks is None and self.axis is None and "axes" not in table.choices:
            _refuse_interleaved(table, self._states(table.needed("observation")[0])[0][:2048].astype(float))
        has_ends = is_split or ends.any() or breaks is not None
        ends[-1] = True
        jumps = (
            distances > JUMP * distances.mean(where=~ends & ~flagged) if not (ends | flagged).all() else ends
        )
        seams = np.append(np.diff(self.order) != 1, False) & ~ends
        if _mostly(jumps, seams):  # The same id was given to a later episode.
            ends |= seams
        shift = 0
        if flagged.sum() > 2 and not _mostly(jumps | ends, flagged):
            shift = next((each for each in (1, -1) if _mostly(jumps | ends, np.roll(flagged, each))), 0)
        if shift:
            self.notes.append(f"each reset comes one row {'after' if shift > 0 else 'before'} its flag")
            flags = {role: np.roll(values, shift) for role, values in flags.items()}
        if shift > 0:  # As in Gymnasium's vector environments, which spend a step on the reset.
            self.is_final |= np.roll(flagged, 1)
        ends |= self.is_final | flags.get("end", False) | flags.get("truncated", False)
        self.is_complete |= (
            "end" in flags or len(self.flat(table.needed("observation")[0])) == self.count + ends.sum()
        )
        has_ends |= ends[:-1].any()
        resets = ends if breaks is None else ends | breaks
        self.terminated = np.zeros_like(ends)
        for role in (role for role in ("terminated", "terminal", "done", "mask") if role in flags):
            values, name = flags[role], (table.column(role) or Column(role)).name
            inner, lasts = values & ~resets, values & ~resets & ~np.roll(values, -1)
            is_held = 4 * (inner & ~lasts).sum() > inner.sum()
            goes_on = is_held or self.is_complete or (has_ends and is_smooth)
            if inner.any() and goes_on and role not in table.choices and not _mostly(jumps, inner):
                self.notes.append(f"the episodes go on after '{name}', so it is taken to report success")
                ends |= lasts & _mostly(jumps, lasts)
                flagged &= ~values
                continue
            # OGBench's 'terminals' are time limits. D4RL's are not, and so some episodes end without them.
            is_apart = "truncated" in flags or (role == "terminal" and (resets & ~values)[:-1].any())
            ends |= values
            if role in ("terminated", "mask") or is_apart:
                self.terminated |= values & ~flags["truncated"] if role == "done" else values
            else:
                self.notes.append(f"'{name}' marks where a recording stops, and not a success or a crash")
        self.terminated &= table.choices.get("terminated") != []
        fault = "has no episode end" if flags else "does not say where its episodes end"
        require(has_ends or flagged[-1] or ends[:-1].any(), f"{table.name} {fault}. {NAME_THE_ENDS}")
        if not (is_split or flagged[-1]) and ends[:-1].any() and flags:
            self.notes.append("the rows after the last episode end are one more episode")
        self._follow_states(jumps, breaks, flagged)

    def _follow_states(self, jumps: Array, breaks: Array | None, flagged: Array) -> None:
        """End an episode wherever the next row does not continue it, though no flag says so."""
        table, ends, observation = self.table, self.ends, self.table.needed("observation")[0]
        self.is_cut_off = self.is_final.copy()
        if breaks is not None:
            require(
                not _mostly(breaks, ~ends),
                f"{table.name}: '{(table.following(observation) or observation).name}' is mostly not the "
                f"next row of '{observation.name}'. Keep the rows in order, or set columns.episode.",
            )
            if _mostly(jumps, ends & ~breaks & flagged):  # The logger saw only the state after the reset.
                self.is_cut_off |= ends & flagged
            ends |= breaks
        elif not self.is_complete:
            starts = np.flatnonzero(np.roll(ends, 1))
            lengths = np.diff(starts, append=len(ends))
            step = np.arange(len(ends)) - np.repeat(starts, lengths)
            counts = np.bincount(step[jumps & ~ends], minlength=1)
            limit = int((counts > 0.7 * counts.max()).argmax()) + 1
            is_due = ((step + 1) % limit == 0) & ~ends
            if (
                limit > 2
                and is_due.sum() > 3
                and _mostly(jumps, is_due)
                and lengths.max() > 2 * limit
                and _mostly(jumps, flagged)
            ):
                self.notes.append(f"the state jumps after {limit} steps, which is taken for a time limit")
                ends |= is_due


def _mostly(values: Array, where: Array) -> bool:
    return bool((values & where).sum() > 0.6 * where.sum())


def _is_blank(values: Array) -> Array:
    return ((values == 0) | (values != values)).all(axis=tuple(range(1, values.ndim)))


def _movement(states: "map[tuple[Array, Array | None]]", count: int) -> tuple[Array, Array | None, bool]:
    """How far each row is from the next [R], whether its next state is not that row, and if states glide."""
    distances, breaks, is_smooth = np.zeros(count, np.float32), None, False
    for before, after in states if count > 1 else ():
        for index in range(before.shape[1]):
            now = np.nan_to_num(before[:, index].astype(float), posinf=0, neginf=0)
            steps = np.abs(np.diff(now))
            is_smooth |= steps.mean() < 0.3 * now.std()
            # In units of each number's usual step, and capped, so that no single number decides.
            distances[:-1] += np.minimum(steps / (steps.mean() or 1), 10)
            if after is not None:
                rounding = 0 if after.dtype == before.dtype else 1e-7 * np.abs(now[1:])
                differs = np.abs(after[:-1, index] - now[1:]) > 1e-3 * steps.mean() + rounding
                breaks = np.append(differs & np.isfinite(before[1:, index]), True) | (
                    breaks is not None and breaks
                )
    return distances, breaks, bool(is_smooth)


def _last_rows(table: Table, ends: Array, count: int) -> Array:
    """`ends` are row numbers. The last one shows whether they name an episode's last row or the next."""
    require(
        len(ends)
        and (ends == ends.round()).all()
        and (np.diff(ends.astype(float), prepend=0 if ends[-1] == count else -1) > 0).all()
        and ends[-1] in (count - 1, count),
        f"{table.name}: 'episode_ends' must hold a flag for each of the {count:,} actions, or rising row "
        f"numbers that end with {count:,}, such as numpy.cumsum(lengths).",
    )
    if ends[-1] < count:
        table.notes.append("'episode_ends' holds the number of each episode's last row")
    return ends.astype(int) - int(ends[-1] == count)


def _time_axis(table: Table) -> int | None:
    """1 for arrays [episodes, steps, ...], 0 for [steps, copies, ...], and None for [rows, ...]."""
    observation = table.needed("observation")[0]
    states, actions = table.numbers(observation), table.numbers(table.needed("action")[0])
    marks = [table.stored(each) for role in (*FLAGS, "reward") if (each := table.column(role))]
    spare = (
        tuple(np.subtract(states.shape[:2], actions.shape[:2])) if min(states.ndim, actions.ndim) > 1 else ()
    )
    could_be = spare in ((0, 0), (0, 1), (len(table.pieces), 0))
    if given := table.choices.get("axes"):
        require(given == "rows" or could_be, f"{table.name} has no arrays with columns.axes={given}.")
        return {"rows": None, "steps_copies": 0, "episodes_steps": 1}[given]
    grids = [each.reshape(actions.shape[:2]) for each in marks if each.size == prod(actions.shape[:2])]
    if not could_be or (max(states.ndim, actions.ndim) < 3 and not (grids and actions.shape[1] > 1)):
        return None
    if min(states.ndim, actions.ndim) < 3 and any(each.shape == actions.shape[:1] for each in marks):
        return None
    if any(spare) or 1 in actions.shape[:2]:
        return int(np.argmax(spare if any(spare) else actions.shape[:2]))
    # Each kind of evidence gives a score to the axes 0 and 1, and the first that tells them apart decides.
    corner = np.nan_to_num(
        states[:256, :256].reshape(*states[:256, :256].shape[:2], -1)[..., :32].astype(float)
    )
    lines, scores = (corner, corner.swapaxes(0, 1)), []
    if (following := table.following(observation)) and table.numbers(following).shape == states.shape:
        after = table.numbers(following)[:256, :256].reshape(*corner.shape[:2], -1)[..., :32]
        pairs = zip(lines, (after, after.swapaxes(0, 1)), strict=True)
        scores.append([(then[:-1] == now[1:]).all(-1).mean() > 0.4 for now, then in pairs])
    if lengths := table.column("lengths"):
        scores.append([table.stored(lengths).size == size for size in actions.shape[1::-1]])
    flags = [each == 1 for each in grids if each.dtype.kind in "biuf" and 0 < (each == 1).mean() < 0.3]
    scores += [[each[-1].all(), each[:, -1].all()] for each in flags]
    (step_0, order_0), (step_1, order_1) = map(_continuity, lines)
    # Similar episodes may lie closer together than two steps, but they are in no order.
    scores.append(
        [
            order > 1 / 3 + 1.5 / np.sqrt(len(line))
            for order, line in zip((order_0, order_1), lines, strict=True)
        ]
    )
    scores.append([2 * step_0 < step_1 and order_0 > 0.45, step_1 < step_0 * (0.5 if grids else 1.5)])
    for first, second in scores:
        if first != second:
            table.notes.append(f"its arrays are [{'episodes, steps' if second else 'steps, copies'}, ...]")
            return int(second)
    raise InputError(
        f"{table.name}: the axes of '{observation.name}' {states.shape} could be [episodes, steps, ...] or "
        "[steps, copies, ...]. Set columns.axes=episodes_steps or columns.axes=steps_copies."
    )


def _continuity(states: Array) -> tuple[float, float]:
    """For states [n, m, size], the usual distance between neighbours on the first axis, and their order.

    The order is how often the outer two of three neighbours lie farthest apart. By chance, that is 1/3.
    """
    scaled = states / (states.std(axis=(0, 1)) + 1e-30)
    near, far = (np.linalg.norm(scaled[lag:] - scaled[:-lag], axis=-1) for lag in (1, 2))
    moves = (near[:-1] > 0) & (near[1:] > 0)
    order = ((far > np.maximum(near[:-1], near[1:])) & moves).sum() / max(moves.sum(), 1)
    return float(np.median(near[near > 0])) if near.any() else np.inf, float(order)


def _refuse_interleaved(table: Table, states: Array) -> None:
    """Rows [n, size] of several copies in turn are closer to the row a few further on than to the next."""
    if len(states) < 200 or not np.isfinite(states).all():
        return
    step, order = _continuity(states[:, None])
    for copies in range(2, min(129, len(states) // 10)) if order < 0.6 else ():
        own = _continuity(states[: len(states) // copies * copies].reshape(-1, copies, states.shape[1]))
        require(
            3 * own[0] > step or own[1] < 0.45,
            f"The rows of {table.name} seem to take turns between {copies} copies. Give their ids as "
            f"columns.episode, or save arrays [steps, {copies}, ...]. If they do not, set columns.axes=rows.",
        )
