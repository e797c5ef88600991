"""Stepping several Gymnasium environments one after another, in the caller's process or in a worker."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array, State, Step
from herl.core.waiting import Abandoned, abandon_if_overdue, waiting_for
from herl.envs.description import ANY_SUCCESS, GOAL_MOVE, SUCCESS_KEYS, Description, task_number
from herl.envs.gym.wrappers import ActionRepeat, TimeLimit
from herl.envs.mujoco.divergence import find_divergence_counters
from herl.envs.registry import is_in_plumbing, user_code
from herl.errors import InputError, RunError, UserCodeError

SCALARS = (int, float, np.integer, np.floating, np.bool_)
STEP = "(observation, reward, terminated, truncated, info)"


def read_state(spec: EnvSpec, observation: Any) -> State:
    """One observation as a flat state of finite numbers."""
    state = spec.flatten(observation, np.float64)
    if state.observation.ndim != 1:
        raise InputError(f"{spec.id} returned an observation with more axes than its observation space.")
    for name, values in zip(State._fields, state, strict=True):
        if not np.isfinite(values).all():
            where = np.flatnonzero(~np.isfinite(values)).tolist()
            raise RunError(f"{spec.id} returned NaN or infinity in its {name}, at indices {where}.")
    return state


def take_step(spec: EnvSpec, env: gymnasium.Env, action: Array) -> tuple[State, float, bool, bool, dict]:
    """Step one environment with an action in its own bounds, and check what it returns."""
    abandon_if_overdue()
    try:
        with user_code(f"A step of {spec.id}"), waiting_for(f"a step of {spec.id}"):
            outcome: Any = env.step(action)
            observation, reward, terminated, truncated, info = outcome
    except UserCodeError as error:
        if "(expected 5, got 4)" in str(error.__cause__):
            raise InputError(
                f"The step of {spec.id} returns four values. Split done into terminated and truncated: "
                f"return {STEP}."
            ) from None
        if is_in_plumbing(error) and re.search("unpack|mapping|dict", str(error.__cause__)):
            raise InputError(f"The step of {spec.id} must return {STEP}, with a dict for info.") from None
        raise
    if not isinstance(info, Mapping):
        raise InputError(
            f"The step of {spec.id} returned {info!r:.40} for its info. Return a dict, if only {{}}."
        )
    number = np.asarray(reward)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
        raise RunError(f"{spec.id} returned the reward {reward}. It must be one finite number.")
    try:
        flags = bool(terminated), bool(truncated)
    except ValueError:
        raise InputError(
            f"The step of {spec.id} must return one bool each for terminated and truncated."
        ) from None
    return read_state(spec, observation), float(number.item()), *flags, dict(info)


def reset(id: str, env: gymnasium.Env, seed: int | None) -> tuple[Any, dict]:
    """Reset one environment, and check that it does so as Gymnasium prescribes."""
    abandon_if_overdue()
    outcome: Any = None
    try:
        with user_code(f"A reset of {id}"), waiting_for(f"a reset of {id}"):
            outcome = env.reset(seed=seed)
    except UserCodeError as error:
        if is_in_plumbing(error) and re.search("argument", str(error.__cause__)):
            raise InputError(
                f"The reset of {id} must be written as reset(self, *, seed=None, options=None), and call "
                "super().reset(seed=seed)."
            ) from None
        if not (is_in_plumbing(error) and "unpack" in str(error.__cause__)):
            raise
    if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
        raise InputError(f"The reset of {id} must return (observation, info), with a dict for info.")
    return outcome


def begin_episode(spec: EnvSpec, env: gymnasium.Env, seed: int | None = None) -> tuple[State, dict]:
    observation, info = reset(spec.id, env, seed)
    return read_state(spec, observation), info


def stack(states: Sequence[State]) -> State:
    return State(*map(np.array, zip(*states, strict=True)))


def _build(description: Description) -> gymnasium.Env:
    try:
        return description.blueprint.make()
    except UserCodeError as error:
        if not description.one_per_process:
            raise
        raise UserCodeError(
            f"{error}\nIf it can run only once on this machine, build it yourself and give herl that "
            "instance: env=instance in Python, or env.id=my_file:instance env.num_envs=1."
        ) from error


class Host:
    """A synchronous vector of `count` instances, by default each reset in the step that ends its episode."""

    def __init__(self, description: Description, count: int, action_repeat: int, use_clones: bool) -> None:
        self._description, self._spec = description, description.spec
        self._envs: list[gymnasium.Env]
        if use_clones:
            # Imported here so that other environments do not wait for MuJoCo to load.
            from herl.envs.robotics.clones import GymnasiumClone

            template = description.template or description.blueprint.make().unwrapped
            self._envs = [
                TimeLimit(GymnasiumClone(template), self._spec.max_episode_steps) for _ in range(count)
            ]
        else:
            self._envs = [_build(description) for _ in range(count)]
        if action_repeat > 1:
            self._envs = [ActionRepeat(env, action_repeat, not self._spec.goal_size) for env in self._envs]
        self._ended: set[int] = set()
        self._reset_infos: dict[int, dict] = {}
        self._states: dict[int, State] = {}
        self._divergence_counters: dict[int, list[Array]] = {}

    def reset(self, seeds: Sequence[int]) -> State:
        self._ended.clear()
        return stack([self._begin(index, int(seed)) for index, seed in enumerate(seeds)])

    def step(self, actions: Array) -> Step:
        """Take actions [count, A] in [-1, 1]."""
        count, columns, success_key = len(actions), self._description.columns, self._description.success_key
        extras = {name: np.zeros((count, *shape), dtype) for name, (_, shape, dtype) in columns.items()}
        logged: dict[str, Array] = defaultdict(lambda: np.full(count, np.nan))
        outcomes = []
        for index, action in enumerate(self._spec.scale(actions)):
            before = self._states[index]
            if index in self._ended:
                outcomes.append((before, before, 0.0, False, False, np.nan, False))
                continue
            reached, reward, terminated, truncated, info = take_step(self._spec, self._envs[index], action)
            if diverged := any(counter.any() for counter in self._divergence_counters[index]):
                reached, terminated, truncated = before, False, True
            keys = SUCCESS_KEYS if success_key == ANY_SUCCESS else [success_key]
            reported = next((info[key] for key in keys if key in info), False)
            success = float(np.all(reported) and not diverged) if success_key else np.nan
            for name, (key, _, _) in columns.items():
                extras[name][index] = self._task(index, info, key) if name == "task" else info.get(key, 0)
            if GOAL_MOVE in columns:
                extras[GOAL_MOVE][index] = before.desired_goal, reached.desired_goal
            for key, value in info.items():
                if isinstance(value[()] if isinstance(value, np.ndarray) else value, SCALARS):
                    logged[str(key)][index] = value
            self._states[index] = reached
            if (terminated or truncated) and self._description.auto_reset:
                self._begin(index)
            elif terminated or truncated:
                self._ended.add(index)
            outcomes.append((reached, self._states[index], reward, terminated, truncated, success, diverged))
        ends, starts, *numbers = zip(*outcomes, strict=True)
        rewards, terminations, truncations, successes, divergences = map(np.array, numbers)
        states = stack(ends), stack(starts)
        return Step(*states, rewards, terminations, truncations, successes, extras, dict(logged), divergences)

    def close(self) -> None:
        id = self._spec.id
        while self._envs:
            with suppress(Abandoned), user_code(f"Closing {id}"), waiting_for(f"{id} to close"):
                self._envs.pop().close()

    def _begin(self, index: int, seed: int | None = None) -> State:
        self._states[index], self._reset_infos[index] = begin_episode(self._spec, self._envs[index], seed)
        # A reset may have built a new simulation.
        self._divergence_counters[index] = find_divergence_counters(self._envs[index])
        return self._states[index]

    def _task(self, index: int, info: dict, key: str) -> int:
        task = info.get(key, self._reset_infos[index].get(key))
        if task is None:
            raise InputError(f"task.task_key is '{key}', but {self._spec.id} has no such field in its info.")
        return task_number(task)
