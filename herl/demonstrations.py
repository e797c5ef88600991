"""Recorded episodes: their file, Minari datasets, and whether they fit an environment.

Recorded episodes hold flat states, and actions in the environment's own units.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from herl.core import serialization
from herl.core.optional import require_extra
from herl.core.spec import EnvSpec
from herl.core.types import Episode, GoalTask, State
from herl.errors import InputError, require

FORMAT = serialization.Format("demonstrations")
LEAST_AGREEING_REWARDS = 0.9
"""Rounding can flip a sparse reward at its threshold, so not every transition needs to agree."""


def save_episodes(path: str | Path, episodes: Iterable[Episode]) -> None:
    stored = [vars(episode) | {"states": list(episode.states)} for episode in episodes]
    serialization.write(path, FORMAT, {"episodes": stored})


def load_episodes(path: str | Path) -> list[Episode]:
    stored = serialization.read(Path(path).expanduser(), FORMAT)["episodes"]
    return [Episode(**fields | {"states": State(*fields["states"])}) for fields in stored]


def load_minari(dataset: str, spec: EnvSpec, info_keys: Collection[str]) -> list[Episode]:
    """The episodes of a dataset that Minari has on this machine."""
    require_extra("minari", "A Minari dataset", "minari")
    import minari

    try:
        recorded = minari.load_dataset(dataset)
    except (FileNotFoundError, ValueError) as error:
        raise InputError(
            f"Minari has no dataset '{dataset}' on this machine. Fetch it with: minari download {dataset}"
        ) from error
    return [
        Episode(
            spec.flatten(each.observations),
            np.asarray(each.actions),
            np.asarray(each.rewards),
            bool(each.terminations[-1]),
            # Minari also keeps the info of the reset.
            {
                key: np.asarray(each.infos[key])[-len(each.rewards) :]
                for key in info_keys
                if key in (each.infos or {})
            },
        )
        for each in recorded.iterate_episodes()
    ]


def fit_to_environment(
    episodes: list[Episode], spec: EnvSpec, task: GoalTask | None, columns: Collection[str]
) -> list[Episode]:
    """Check recorded episodes, and return them as training stores its own, with just these extras."""
    require(episodes, "The demonstrations hold no episode. Record some with `herl record`.")
    fitted = []
    for number, episode in enumerate(episodes):
        steps, name = len(episode.reward), f"Demonstration {number}"
        sizes = (spec.observation_size, spec.goal_size, spec.goal_size)
        wanted = {field: (steps + 1, size) for field, size in zip(State._fields, sizes, strict=True)}
        found = episode.states._asdict() | {"action": episode.action}
        for field, shape in (wanted | {"action": (steps, *spec.action_shape)}).items():
            require(
                np.shape(found[field]) == shape,
                f"{name}: '{field}' has shape {np.shape(found[field])}, but {spec.id} needs {shape}. "
                "Record the demonstrations in this environment.",
            )
        action = spec.unscale(episode.action)
        require(
            (np.abs(action) <= 1.001).all(),
            f"{name} has actions that are NaN or outside the bounds of {spec.id}. Clip them.",
        )
        missing = set(columns) - set(episode.extras)
        require(
            not missing,
            f"{name} lacks the info fields {sorted(missing)} that {spec.id} needs. Record them too.",
        )
        extras = {column: episode.extras[column] for column in columns}
        fitted.append(replace(episode, action=action.clip(-1, 1), extras=extras))
    if task and task.reward_range:
        _require_same_reward(fitted, spec, task)
    return fitted


def _require_same_reward(episodes: list[Episode], spec: EnvSpec, task: GoalTask) -> None:
    """A sparse reward must be the recorded one, or relabelling would keep the difference as a bonus."""
    recorded = np.concatenate([episode.reward for episode in episodes])
    recomputed = np.concatenate(
        [
            task.reward(each.states.achieved_goal[1:], each.states.desired_goal[:-1], each.extras)
            for each in episodes
        ]
    )
    agreeing = np.isclose(recorded, recomputed, atol=1e-4).mean()
    require(
        agreeing >= LEAST_AGREEING_REWARDS,
        f"Only {agreeing:.0%} of the demonstrations' rewards are those that {spec.id} gives for their goals. "
        "Record them with the same reward settings.",
    )
