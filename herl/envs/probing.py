"""Finding out how an unknown goal environment rewards and ends, by experiment on a spare instance."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from herl.envs.description import Description, TaskOverrides
from herl.envs.hooks import replaces_reward
from herl.envs.hosting import begin_episode, stack
from herl.envs.playing import Row, play_around, play_near_goals
from herl.envs.scoring import GOAL_MOVE, GoalFunction, ProbedTask, column_name
from herl.errors import HerlError, InputError, require, suggest
from herl.geometry import distance
from herl.types import Array

STEPS = 600
PAIRS = 600
SUCCESS_KEYS = ("is_success", "success")
OWN_REWARD = "or give herl a reward with task.tolerance or task.reward"


def probe(description: Description, env: gymnasium.Env, overrides: TaskOverrides) -> Description:
    """Complete a description. If there are goals, its task keeps `env`, which must not be used again."""
    if description.spec.goal_size:
        return Probe(description, env, overrides).description()
    require(
        not replaces_reward(overrides), "task.reward and task.tolerance need goals. Set the goal indices."
    )
    key = _success_key(play_around(description.spec, env, STEPS // 6), overrides)
    env.close()
    findings = ("no achieved_goal and desired_goal, so no hindsight", _success_finding(key))
    return replace(description, success_key=key, findings=findings)


class Probe:
    """Evidence, which is played rows and made-up pairs of goals, and the conclusions drawn from it."""

    def __init__(self, description: Description, env: gymnasium.Env, overrides: TaskOverrides) -> None:
        self.base, self.spec, self.env, self.overrides = description, description.spec, env, overrides
        self.findings: list[str] = []
        self.columns = dict(description.columns)
        self.extras: dict[str, Array] = {}
        space = env.observation_space
        has_own_goals = isinstance(space, gymnasium.spaces.Dict) and "desired_goal" in space.spaces
        self.goal_space = space["desired_goal"] if has_own_goals else None  # type: ignore[index]
        self.played = play_around(self.spec, env, STEPS)
        self.rows = self.played + play_near_goals(self.spec, env)
        self.before = stack([row.before for row in self.rows])
        self.reached = stack([row.reached for row in self.rows])
        self.achieved, self.goal, self.infos = self._pairs()
        begin_episode(self.spec, env, seed=0)

    def description(self) -> Description:
        task = self._reward()
        shortfall = task.shortfall(self.achieved, self.goal, self.extras).round(6)
        is_sparse = len(np.unique(shortfall)) == 2
        task = self._compare_with_steps(task, shortfall, is_sparse)
        task, ends_on_success = self._ending(task, shortfall, is_sparse)
        tolerance = self.overrides.tolerance
        if is_sparse and tolerance is None:
            rewarded = shortfall == shortfall.min()
            tolerance = float(distance(task.embed(self.achieved), task.embed(self.goal))[rewarded].max())
        self._look_for_leaks()
        holds_goal, success_key = self._holds_achieved_goal(), _success_key(self.rows, self.overrides)
        return replace(
            self.base,
            task=task,
            ends_on_success=ends_on_success,
            observation_holds_achieved_goal=holds_goal,
            success_key=success_key,
            tolerance=tolerance or None,
            columns=self.columns,
            findings=(*self.findings, _success_finding(success_key)),
        )

    def _pairs(self) -> tuple[Array, Array, list[dict]]:
        """The rows' own pairs, then hits and near misses. Unrelated goals all fail and would hide faults."""
        random = np.random.default_rng(0)
        achieved, desired = self.reached.achieved_goal, self.reached.desired_goal
        rows = random.integers(len(achieved), size=PAIRS)
        others = np.concatenate([achieved, desired])[random.integers(2 * len(achieved), size=PAIRS)]
        share = np.where(np.arange(PAIRS) % 10, 10 ** random.uniform(-3, 0.3, PAIRS), 0)[:, None]
        if np.array_equal(others, others.round()):
            # Whole-numbered goals have nothing in between.
            share = (share > 0.02).astype(float)
        near = achieved[rows] + share * (others - achieved[rows])
        infos = [self.rows[row].info for row in [*range(len(achieved)), *rows]]
        return np.concatenate([achieved, achieved[rows]]), np.concatenate([desired, near]), infos

    def _reward(self) -> ProbedTask:
        function = self._find("compute_reward", None if replaces_reward(self.overrides) else self.goal_space)
        if function is None:
            raise InputError(
                f"{self.spec.id} has goals but no compute_reward(achieved_goal, desired_goal, info). "
                f"Add that method, {OWN_REWARD}."
            )
        values = function.row_by_row(self.achieved, self.goal, self.infos)
        require(np.isfinite(values).all(), f"{function.name} gives NaN or infinity for some goals.")
        begin_episode(self.spec, self.env, seed=1)
        require(
            np.allclose(
                function.row_by_row(self.achieved[::-1], self.goal[::-1], self.infos[::-1])[::-1], values
            ),
            f"{function.name} is stateful: it gives different rewards for the same arguments, so stored "
            f"steps cannot be scored against other goals. Make it use only its arguments, {OWN_REWARD}.",
        )
        best = function.row_by_row(self.goal, self.goal, self.infos)
        require(
            not np.allclose(best, values, rtol=1e-9, atol=0),
            f"{function.name} gave the same reward at the goal as away from it, so hindsight has nothing to "
            f"teach. Compute it from its two goals, not from self or info, {OWN_REWARD}.",
        )
        self._adapt(function, values, self.overrides.batched_reward)
        self.findings.append(
            "compute_reward takes batches"
            if function.batched
            else "compute_reward is called row by row, which is slower: it fails or errs on a batch"
        )
        best_reward = float(best[0]) if np.ptp(best) == 0 and not function.info_keys else None
        return ProbedTask(function, best_reward=best_reward, embedding=self.overrides.goal_embedding)

    def _find(self, name: str, space: gymnasium.Space | None) -> GoalFunction | None:
        if not self.env.has_wrapper_attr(name):
            return None
        return GoalFunction(f"{name} of {self.spec.id}", self.env.get_wrapper_attr(name), space)

    def _adapt(self, function: GoalFunction, values: Array, batched: bool | None = None) -> None:
        """Store the fields of `info` that a function reads, and let it take batches if it gets them right."""
        read: set[str] = set()
        function.row_by_row(self.achieved, self.goal, [_Watched(info, read) for info in self.infos])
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
            batched = all(self._agrees(function, rows, values[rows]) for rows in selections)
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
            self.findings.append(f"info['{key}'] is stored, because relabelling needs it")
        self.extras[column_name(key)] = column
        self.columns[column_name(key)] = (key, column.shape[1:], str(column.dtype))

    def _agrees(self, function: GoalFunction, rows: slice, expected: Array) -> bool:
        with suppress(HerlError):
            values = function(self.achieved[rows], self.goal[rows], self._extras(rows))
            return values.shape == expected.shape and np.allclose(values, expected, atol=1e-6)
        return False

    def _extras(self, rows: slice) -> dict[str, Array]:
        return {name: column[rows] for name, column in self.extras.items()}

    def _compare_with_steps(self, task: ProbedTask, shortfall: Array, is_sparse: bool) -> ProbedTask:
        """Find the reward's range, what `step` adds to it, and against which goal it scores a moving one."""
        count = len(self.rows)
        stored, extras = np.array([row.reward for row in self.rows]), self._extras(slice(count))
        values = task.reward(self.achieved, self.goal, self.extras)
        old = task.reward(self.achieved[:count], self.before.desired_goal, extras)
        scores_new_goal = False
        if not np.allclose(self.before.desired_goal, self.reached.desired_goal):
            scores_new_goal = bool(np.std(stored - values[:count]) < np.std(stored - old))
            self.findings.append("the goal moves during an episode")
        if scores_new_goal:
            self.columns[GOAL_MOVE] = (GOAL_MOVE, (2, self.spec.goal_size), "float64")
        else:
            shortfall = task.shortfall(self.achieved[:count], self.before.desired_goal, extras).round(6)
        omitted = stored - (values[:count] if scores_new_goal else old)
        # The margin allows for environments that work in float32.
        margin = 1e-4 * np.ptp(values)
        self._require_goal_free(omitted, margin, hit=(shortfall[:count] == 0) & is_sparse)
        levels = np.unique(values)
        low, high = f"{levels[0] + 0:.3g}", f"{levels[-1] + 0:.3g}"
        seen = f"{low} or {high}" if len(levels) == 2 else f"seen from {low} to {high}"
        self.findings.append(f"{'sparse' if is_sparse else 'dense'} reward: {seen}")
        bounds = (float(levels[0]), float(levels[-1])) if len(levels) == 2 else None
        if np.abs(omitted).max() > margin:
            bounds = None
            self.findings.append(
                f"step adds {omitted.min() + 0:.3g} to {omitted.max() + 0:.3g} to compute_reward; "
                "relabelling keeps that part, which must not depend on the goal"
            )
        given = self.overrides.reward_range
        return replace(task, reward_range=(given[0], given[1]) if given else bounds)

    def _require_goal_free(self, omitted: Array, margin: float, hit: Array) -> None:
        """Refuse a part of `step`'s reward that differs between repeats of a step, or follows success."""
        steps = np.concatenate([*self.before[:2], *self.reached[:2]], axis=1)[len(self.played) :]
        repeats = (steps[:, None] == steps[None]).all(-1)
        planted = omitted[len(self.played) :]
        change = np.abs(planted[:, None] - planted[None])[repeats].max(initial=0)
        if hit.any() and not hit.all() and max(np.ptp(omitted[hit]), np.ptp(omitted[~hit])) <= margin:
            change = max(change, np.ptp(omitted))
        require(
            change <= 10 * margin,
            f"The step of {self.spec.id} adds a part to compute_reward that changes with the goal, by up to "
            f"{change:.3g}, so relabelled rewards would be wrong. Move any bonus, shaping or scaling into "
            f"compute_reward, {OWN_REWARD}.",
        )

    def _ending(self, task: ProbedTask, shortfall: Array, is_sparse: bool) -> tuple[ProbedTask, bool]:
        """Find the rule by which goals end an episode, and whether reaching one does."""
        count = len(self.rows)
        ended = np.array([row.terminated for row in self.rows])
        going_on = shortfall[:count][~ended].min(initial=shortfall.max())
        successes = shortfall[:count][ended & (shortfall[:count] < going_on)]
        function, verdicts = self._own_ending(ended)
        at_goal = (self.achieved == self.goal).all(-1)
        on_success = self.overrides.ends_on_success
        if on_success is None:
            on_success = bool(verdicts[at_goal].all()) or len(successes) > 0
        if on_success and not verdicts[at_goal].all():
            require(
                is_sparse or len(successes),
                f"herl cannot tell which of the dense rewards of {self.spec.id} mean success. "
                "Give it a compute_terminated(achieved_goal, desired_goal, info).",
            )
            limit = shortfall.max() if is_sparse else successes.max() + going_on
            task = replace(task, ending_shortfall=float(limit / 2))
        elif on_success and is_sparse and np.array_equal(verdicts, shortfall == 0):
            # The same rule, without a call for each row where compute_terminated takes no batches.
            task = replace(task, ending_shortfall=float(shortfall.max() / 2))
        elif function and self.overrides.ends_on_success is not False:
            self._adapt(function, verdicts)
            task = replace(task, compute_terminated=function)
        if (
            on_success
            or self.overrides.ends_on_success is False
            or going_on == 0
            or not is_sparse
            or function
        ):
            self.findings.append(
                "success ends an episode" if on_success else "success does not end an episode"
            )
        else:
            self.findings.append(
                "warning: no success was seen. If it ends an episode, set task.ends_on_success=true"
            )
        explained = task.terminated(self.achieved[:count], self.goal[:count], self._extras(slice(count)))
        if (ended & ~explained).any():
            self.findings.append("some episodes end for another reason, which stays terminal under any goal")
        return task, on_success

    def _own_ending(self, ended: Array) -> tuple[GoalFunction | None, Array]:
        """`compute_terminated` and its verdicts on the pairs, unless it is a stub or `step` ignores it."""
        if function := self._find("compute_terminated", self.goal_space):
            with suppress(HerlError):
                verdicts = function.row_by_row(self.achieved, self.goal, self.infos) > 0
                if verdicts.any() and ended[verdicts[: len(ended)]].all():
                    return function, verdicts
        return None, np.zeros(len(self.goal), bool)

    def _look_for_leaks(self) -> None:
        """A copy of the desired goal in the observation contradicts every relabelled goal."""
        observation, achieved, desired = (part[: len(self.played)] for part in self.reached)
        # With few distinct goals, another number could follow them by chance.
        varied = [len(np.unique(numbers)) > 5 for numbers in desired.T]
        suspects = np.concatenate([desired[:, varied], (desired - achieved)[:, varied]], axis=1)
        scaled = [(part - part.mean(0)) / np.maximum(part.std(0), 1e-12) for part in (observation, suspects)]
        correlation = np.abs(scaled[0].T @ scaled[1]) / len(observation)
        if leaks := np.flatnonzero((correlation > 0.99999).any(axis=1)).tolist():
            self.findings.append(
                f"fault: the observation repeats the desired goal, or the way to it, at indices {leaks}. "
                "Relabelling cannot change those numbers, so remove them"
            )

    def _holds_achieved_goal(self) -> bool:
        """Whether the achieved goal is a linear function of the observation."""
        holds = self.overrides.observation_holds_achieved_goal
        if holds is None:
            observation, achieved = (part - part.mean(0) for part in self.reached[:2])
            observation /= np.maximum(observation.std(0), 1e-12)
            error = achieved - observation @ np.linalg.lstsq(observation, achieved, rcond=1e-6)[0]
            is_overfitted = 2 * self.spec.observation_size > len(achieved)
            holds = not is_overfitted and bool((error.std(0) <= 1e-3 * achieved.std(0) + 1e-9).all())
        if not holds:
            self.findings.append(
                "the observation lacks the achieved goal, so the policy needs it as an input"
            )
        return holds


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


def _success_key(rows: list[Row], overrides: TaskOverrides) -> str | None:
    seen = (key for key in SUCCESS_KEYS if any(key in row.info for row in rows))
    return overrides.success_key or next(seen, None)


def _success_finding(key: str | None) -> str:
    missing = "warning: no success rate can be shown. Put is_success in info, or set task.success_key"
    return f"info['{key}'] reports success" if key else missing
