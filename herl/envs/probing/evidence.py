"""What probing has seen of an environment."""

from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from herl.core.types import Array
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.gym.host import begin_episode, stack
from herl.envs.probing.playing import play_around, play_near_goals
from herl.envs.probing.task import GoalFunction, column_name
from herl.errors import HerlError, require, suggest

STEPS = 600
PAIRS = 600


class Evidence:
    """Played transitions, made-up pairs of goals, and what has been concluded from them so far."""

    def __init__(self, description: Description, env: gymnasium.Env, overrides: TaskOverrides) -> None:
        self.spec, self.env, self.overrides = description.spec, env, overrides
        self.verdicts: list[Verdict] = []
        self.columns = dict(description.columns)
        self.extras: dict[str, Array] = {}
        space = env.observation_space
        has_own_goals = isinstance(space, gymnasium.spaces.Dict) and "desired_goal" in space.spaces
        self.goal_space = space["desired_goal"] if has_own_goals else None  # type: ignore[index]
        self.played = play_around(self.spec, env, STEPS)
        self.transitions = self.played + play_near_goals(self.spec, env)
        self.before = stack([transition.before for transition in self.transitions])
        self.reached = stack([transition.reached for transition in self.transitions])
        self.achieved, self.goal, self.infos = self._pairs()
        begin_episode(self.spec, env, seed=0)

    def _pairs(self) -> tuple[Array, Array, list[dict]]:
        """The transitions' own pairs of goals, then made-up hits and near misses."""
        random = np.random.default_rng(0)
        achieved, desired = self.reached.achieved_goal, self.reached.desired_goal
        transitions = random.integers(len(achieved), size=PAIRS)
        others = np.concatenate([achieved, desired])[random.integers(2 * len(achieved), size=PAIRS)]
        share = np.where(np.arange(PAIRS) % 10, 10 ** random.uniform(-3, 0.3, PAIRS), 0)[:, None]
        if np.array_equal(others, others.round()):
            # Whole-numbered goals have nothing in between.
            share = (share > 0.02).astype(float)
        near = achieved[transitions] + share * (others - achieved[transitions])
        infos = [self.transitions[transition].info for transition in [*range(len(achieved)), *transitions]]
        return np.concatenate([achieved, achieved[transitions]]), np.concatenate([desired, near]), infos

    def note(self, text: str, level: str = "ok") -> None:
        self.verdicts.append(Verdict(level, text))

    def find(self, name: str, space: gymnasium.Space | None) -> GoalFunction | None:
        if not self.env.has_wrapper_attr(name):
            return None
        return GoalFunction(f"{name} of {self.spec.id}", self.env.get_wrapper_attr(name), space)

    def adapt(self, function: GoalFunction, values: Array, batched: bool | None = None) -> None:
        """Store the fields of `info` that a function reads, and let it take batches if it gets them right."""
        read: set[str] = set()
        function.one_by_one(self.achieved, self.goal, [_Watched(info, read) for info in self.infos])
        known = {key for info in self.infos for key in info}
        keys = sorted(read & known) if self.overrides.info_keys is None else list(self.overrides.info_keys)
        for key in keys:
            require(
                key in known, f"task.info_keys names '{key}', which no step's info had. {suggest(key, known)}"
            )
            self._store(key)
        function.info_keys = keys
        require(
            np.allclose(function(self.achieved, self.goal, self.extras), values),
            f"{function.name} needs more of info than the fields {keys}. List them in task.info_keys, and "
            "give each a value in every step.",
        )
        function.batched = True
        # A function that reduces over the wrong axis can still fit a batch that is as long as a goal.
        selections = (slice(None), slice(-2, None), slice(-max(self.spec.goal_size, 2), None))
        if batched is None:
            batched = all(
                self._agrees(function, transitions, values[transitions]) for transitions in selections
            )
        function.batched = batched

    def _store(self, key: str) -> None:
        seen = [np.asarray(info[key]) for info in self.infos if key in info]
        require(
            all(value.dtype.kind in "biuf" and value.shape == seen[0].shape for value in seen),
            f"The reward or ending of {self.spec.id} reads info['{key}'], which herl can store only as a "
            "number or an array of one shape.",
        )
        column = np.array([info.get(key, np.zeros_like(seen[0])) for info in self.infos])
        if column_name(key) not in self.columns:
            self.note(f"info['{key}'] is stored, because relabelling needs it")
        self.extras[column_name(key)] = column
        self.columns[column_name(key)] = (key, column.shape[1:], str(column.dtype))

    def _agrees(self, function: GoalFunction, transitions: slice, expected: Array) -> bool:
        with suppress(HerlError):
            values = function(self.achieved[transitions], self.goal[transitions], self.extras_of(transitions))
            return values.shape == expected.shape and np.allclose(values, expected, atol=1e-6)
        return False

    def extras_of(self, transitions: slice) -> dict[str, Array]:
        return {name: column[transitions] for name, column in self.extras.items()}


class _Watched(dict):
    """An `info` that notes which of its fields are read."""

    def __init__(self, info: dict, read: set[str]) -> None:
        super().__init__(info)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().get(key, default)
