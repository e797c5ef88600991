"""Recorded episodes: their file, Minari datasets, and whether they fit an environment.

Recorded episodes hold flat states, and actions in the environment's own units.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from herl.core import serialization
from herl.core.optional import require_extra
from herl.core.spec import EnvSpec
from herl.core.types import Array, Episode, GoalTask, State
from herl.envs.description import GOAL_MOVE, task_number
from herl.errors import InputError, require
from herl.replay.store.columns import as_array

FORMAT = serialization.Format("demonstrations")
LEAST_AGREEING_REWARDS = 0.9
"""Rounding can flip a sparse reward at its threshold, so not every transition needs to agree."""
ACTION_LIMIT = 1.001
"""For a recorded action on the scale of [-1, 1], which rounding can put just outside its bounds."""
Columns = Mapping[str, tuple[str, tuple[int, ...], str]]
"""The extras that training stores: each one's key in `info`, its shape and its dtype."""


def save_episodes(path: str | Path, episodes: Iterable[Episode]) -> None:
    stored = [vars(episode) | {"states": list(episode.states)} for episode in episodes]
    stored = [{key: value for key, value in each.items() if key != "stranded"} for each in stored]
    serialization.write(path, FORMAT, {"episodes": stored})


def load_episodes(path: str | Path) -> list[Episode]:
    stored = serialization.read(path, FORMAT)["episodes"]
    return [Episode(**fields | {"states": State(*fields["states"])}) for fields in stored]


def open_minari(dataset: str) -> tuple[Any, list[Any]]:
    """The action space and Minari's own episodes, of a dataset that it has on this machine."""
    require_extra("minari", "A Minari dataset", "minari")
    import minari

    try:
        opened = minari.load_dataset(dataset)
        return opened.action_space, list(opened.iterate_episodes())
    except FileNotFoundError as error:
        raise InputError(
            f"Minari has no dataset '{dataset}' on this machine. Fetch it with: "
            f'pip install "minari[hf]" && minari download {dataset}'
        ) from error
    except Exception as error:  # Minari, h5py and pyarrow each have their own ways to fail.
        raise InputError(
            f"Minari {minari.__version__} cannot read the dataset '{dataset}' ({error!s:.200}). "
            "Upgrade minari, or download the dataset again."
        ) from error


def minari_extras(episode: Any) -> dict[str, Array]:
    """[T, ...] each array of `info`. Minari also keeps the info of the reset, which is left out."""
    return {
        key: np.asarray(values)[-len(episode.rewards) :]
        for key, values in (episode.infos or {}).items()
        if isinstance(values, np.ndarray | list)
    }


def load_minari(dataset: str, spec: EnvSpec, info_keys: Collection[str]) -> list[Episode]:
    return [
        Episode(
            spec.flatten(each.observations),
            spec.unnest(each.actions),
            np.asarray(each.rewards),
            bool(each.terminations[-1]),
            {key: values for key, values in minari_extras(each).items() if key in info_keys},
        )
        for each in open_minari(dataset)[1]
    ]


def fit_to_environment(
    episodes: list[Episode], spec: EnvSpec, task: GoalTask | None, columns: Columns
) -> list[Episode]:
    """Check recorded episodes, and return them as training stores its own, with just these extras."""
    require(episodes, "The demonstrations hold no episode. Record some with `herl record`.")
    fitted = []
    for number, episode in enumerate(episodes):
        steps, name = len(episode.reward), f"Demonstration {number}"
        sizes = (spec.observation_size, spec.goal_size, spec.goal_size)
        wanted: dict[str, tuple[int, ...]] = {
            field: (steps + 1, size) for field, size in zip(State._fields, sizes, strict=True)
        }
        wanted |= {"action": (steps, *spec.action_shape), "reward": (steps,)}
        given = episode.states._asdict() | {"action": episode.action, "reward": episode.reward}
        found = {field: as_array(field, values) for field, values in given.items()}
        for field, shape in wanted.items():
            require(
                found[field].shape == shape,
                f"{name}: '{field}' has shape {found[field].shape}, but {spec.id} needs {shape}. "
                "Record the demonstrations in this environment.",
            )
            require(
                found[field].dtype.kind != "U" and np.isfinite(found[field]).all(),
                f"{name}: '{field}' holds NaN, infinity or text. Leave that episode out.",
            )
        action = spec.unscale(found["action"])
        require(
            (np.abs(action) <= ACTION_LIMIT).all(),
            f"{name} has actions outside the bounds of {spec.id}. Clip them.",
        )
        extras = fit_extras(episode, columns, name)
        states = State(*(found[field] for field in State._fields))
        fitted.append(Episode(states, action.clip(-1, 1), found["reward"], episode.terminated, extras))
    if task and task.reward_range:
        _require_same_reward(fitted, spec, task)
    return fitted


def fit_extras(episode: Episode, columns: Columns, name: str) -> dict[str, Array]:
    """An episode may hold each under the name of its column, or of its field of `info`."""
    goals = np.asarray(episode.states.desired_goal)
    given = {GOAL_MOVE: np.stack([goals[:-1], goals[1:]], axis=1), **episode.extras}
    extras = {}
    for column, (key, shape, dtype) in columns.items():
        require(column in given or key in given, f"{name} lacks info['{key}']. Record it with each step.")
        values, wanted = np.asarray(given.get(column, given.get(key))), (len(episode.reward), *shape)
        require(
            values.shape == wanted,
            f"{name}: info['{key}'] has shape {values.shape}, but {wanted} is needed. Give one a step.",
        )
        if column == "task" and values.dtype.kind not in "iu":
            values = np.array([task_number(each) for each in values.astype(str)])
        require(values.dtype.kind in "biuf", f"{name}: info['{key}'] is not numeric. Record it as numbers.")
        extras[column] = values.astype(dtype)
    return extras


def _require_same_reward(episodes: list[Episode], spec: EnvSpec, task: GoalTask) -> None:
    """A sparse reward must be the recorded one, or relabelling would keep the difference as a bonus."""
    recorded = np.concatenate([episode.reward for episode in episodes])
    recomputed = np.concatenate(
        [
            task.reward(each.states.achieved_goal[1:], each.states.desired_goal[:-1], each.extras)
            for each in episodes
        ]
    )
    agreeing = np.isclose(recorded, recomputed, atol=1e-4 * np.abs(recorded).max()).mean()
    require(
        agreeing >= LEAST_AGREEING_REWARDS,
        f"Only {agreeing:.0%} of the demonstrations' rewards are those that {spec.id} gives for their goals. "
        "Record them with the same reward settings.",
    )
