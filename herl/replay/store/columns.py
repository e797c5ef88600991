"""Experience as flat named columns, and the checks that it must pass on the way in."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from herl.core.types import Array, Extras, State, StateDict
from herl.errors import InputError, require

Columns = dict[str, Array]
Layout = dict[str, tuple[tuple[int, ...], str]]
"""The shape of one entry and the stored dtype, by column name."""

_TEXT = "<U32"
_GREATEST = {np.dtype(code).str[2:]: float(np.finfo(code).max) for code in "efd"}


def as_array(name: str, value: Any) -> Array:
    """A NumPy view of an array, a list or a torch tensor."""
    if not isinstance(value, np.ndarray):
        try:
            value = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        except (TypeError, ValueError) as error:
            raise InputError(f"'{name}' is not an array ({error}). Give its entries one shape.") from error
    if value.dtype.kind not in "biufU":
        raise InputError(f"'{name}' has dtype {value.dtype}. Give numbers, booleans or short strings.")
    return value


def as_flags(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """Booleans of this shape, from booleans or from numbers that are 0 or 1."""
    flags = as_array(name, value)
    if flags.shape != shape:
        raise InputError(f"'{name}' has shape {flags.shape}, but {shape} is needed: one for each reward.")
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise InputError(f"'{name}' holds values other than True and False. Give booleans.")
    return flags.astype(bool, copy=False)


def state_columns(state: State) -> Columns:
    """The keys of a dict observation become the columns `observation.key`."""
    require(isinstance(state, State), "A state must be a State(observation, achieved_goal, desired_goal).")
    named = state._asdict()
    if isinstance(state.observation, Mapping):
        named |= {f"observation.{key}": value for key, value in named.pop("observation").items()}
    return {name: as_array(name, value) for name, value in named.items()}


def row_columns(action: Any, reward: Any, extras: Extras) -> Columns:
    """Extras become the columns `extras.key`."""
    named = {"action": action, "reward": reward} | {f"extras.{key}": value for key, value in extras.items()}
    columns = {name: as_array(name, value) for name, value in named.items()}
    require(columns["reward"].dtype.kind != "U", "'reward' holds text. Give numbers.")
    return columns | {"reward": columns["reward"].astype(np.float64)}


def as_state(given: Any, leading: tuple[int, ...] = ()) -> State:
    """From a `State`, a goal environment's dict, or a bare observation with these leading axes."""
    if isinstance(given, Mapping) and ("achieved_goal" in given or "desired_goal" in given):
        require(given.keys() >= set(State._fields), f"A state needs the keys {State._fields}.")
        rest = {key: value for key, value in given.items() if key not in State._fields[1:]}
        given = State(rest if len(rest) > 1 else rest["observation"], *(given[k] for k in State._fields[1:]))
    elif not isinstance(given, State):
        given = State(given, *np.zeros((2, *leading, 0), np.float32))
    return given


def one_state(given: Any) -> State:
    """The same with a leading axis of 1 added."""
    return to_state({name: value[None] for name, value in state_columns(as_state(given)).items()})


def differs(first: Array, second: Array, dtype: str) -> Array:
    """[n] whether the entries of two columns [n, ...] differ once they are stored with this dtype."""
    unequal = first.astype(dtype, copy=False) != second.astype(dtype, copy=False)
    return unequal.any(axis=tuple(range(1, unequal.ndim)))


def to_state(columns: Columns) -> State:
    observation = columns["observation"] if "observation" in columns else group(columns, "observation.")
    return State(observation, columns["achieved_goal"], columns["desired_goal"])


def group(columns: Columns, prefix: str) -> Columns:
    return {key: columns[prefix + key] for key in keys(columns, prefix)}


def keys(names: Iterable[str], prefix: str) -> list[str]:
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def describe(columns: Columns) -> Layout:
    """The layout that stores these columns [n, ...]: float64 narrows to float32, other numbers stay."""
    layout = {}
    for name, value in columns.items():
        dtype = "<f4" if value.dtype.char in "dg" else _TEXT if value.dtype.kind == "U" else value.dtype.str
        layout[name] = (value.shape[1:], dtype)
    achieved, desired = layout["achieved_goal"], layout["desired_goal"]
    require(
        len(achieved[0]) == 1 and achieved[0] == desired[0],
        f"An achieved and a desired goal must be vectors of one size, not {achieved[0]} and {desired[0]}. "
        "Flatten them, and check the leading axis.",
    )
    # Relabelling puts one in the place of the other.
    shared = "<f4" if "f" in achieved[1] + desired[1] else np.promote_types(achieved[1], desired[1]).str
    goal = (achieved[0], shared)
    return layout | {"achieved_goal": goal, "desired_goal": goal, "reward": ((), "<f4")}


def check(layout: Layout, states: Columns, rows: Columns, state_count: int, row_count: int) -> None:
    """Raise unless the columns have the layout's names, shapes and dtypes, and are finite."""
    names = states.keys() | rows.keys()
    if names != layout.keys():
        missing, unknown = sorted(layout.keys() - names), sorted(names - layout.keys())
        raise InputError(
            f"The fields differ from those added before (missing: {missing}, new: {unknown}). "
            "Give the same fields every time."
        )
    for columns, count in (states, state_count), (rows, row_count):
        for name, value in columns.items():
            shape, dtype = layout[name]
            if value.shape != (count, *shape):
                raise InputError(
                    f"'{name}' has shape {value.shape}, but {(count, *shape)} is needed: "
                    f"{count} entries of shape {shape}."
                )
            kind = value.dtype.kind
            fits = kind != "U" if dtype[1] == "f" else np.can_cast(value.dtype, dtype)
            if not fits or (kind == "U") != (dtype == _TEXT):
                raise InputError(
                    f"'{name}' has dtype {value.dtype}, which does not fit the stored {np.dtype(dtype)}. "
                    "Convert it before adding."
                )
            if kind == "f" and not name.startswith("extras.") and not _is_within(value, _GREATEST[dtype[2:]]):
                raise InputError(
                    f"'{name}' holds NaN or infinity, or a number too large for {np.dtype(dtype)}. "
                    "Check the environment and the policy."
                )


def _is_within(values: Array, bound: float) -> bool:
    # The sum of squares is the quickest test, and nearly always settles it.
    return float(np.vdot(values, values)) <= bound or float(np.abs(values).max()) <= bound


def layout_to_lists(layout: Layout) -> StateDict:
    return {name: [list(shape), dtype] for name, (shape, dtype) in layout.items()}


def layout_from_lists(state: StateDict) -> Layout:
    return {name: (tuple(shape), dtype) for name, (shape, dtype) in state.items()}
