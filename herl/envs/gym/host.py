"""Stepping several Gymnasium environments one after another, in the caller or in a worker."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array, State, Step
from herl.envs.description import Description
from herl.envs.probed_task import GOAL_MOVE
from herl.envs.registry import twin, user_code
from herl.errors import InputError, RunError

SCALARS = (int, float, np.integer, np.floating, np.bool_)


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
    """Step one environment with one of its own actions, and check what comes back."""
    with user_code(f"A step of {spec.id}"):
        outcome: Any = env.step(action)
        observation, reward, terminated, truncated, info = outcome
    if np.size(reward) != 1 or not np.isfinite(reward).all():
        raise RunError(f"{spec.id} returned the reward {reward}. It must be one finite number.")
    return (
        read_state(spec, observation),
        np.asarray(reward, float).item(),
        bool(terminated),
        bool(truncated),
        info,
    )


def begin_episode(spec: EnvSpec, env: gymnasium.Env, seed: int | None = None) -> tuple[State, dict]:
    with user_code(f"A reset of {spec.id}"):
        outcome = env.reset(seed=seed)
    if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
        raise InputError(f"The reset of {spec.id} must return (observation, info), as in Gymnasium.")
    return read_state(spec, outcome[0]), outcome[1]


def _is_scalar(value: Array) -> bool:
    return value.ndim == 0 and value.dtype.kind in "biuf"


def stack(states: Sequence[State]) -> State:
    return State(*map(np.array, zip(*states, strict=True)))


class Host:
    """Some instances of one environment, each of which is reset in the step that ends its episode."""

    def __init__(self, description: Description, count: int, copy_template: bool) -> None:
        self._description, self._spec = description, description.spec
        self._twins = copy_template
        if copy_template:
            template = description.template or description.blueprint.make().unwrapped
            limit = self._spec.max_episode_steps
            self._envs: list[Any] = [
                gymnasium.wrappers.TimeLimit(twin(template), limit) for _ in range(count)
            ]
        else:
            self._envs = [description.blueprint.make() for _ in range(count)]
        self._reset_infos: list[dict] = [{} for _ in range(count)]
        self._goals = np.zeros((count, self._spec.goal_size))

    def reset(self, seeds: Sequence[int]) -> State:
        state = stack([self._begin(index, int(seed)) for index, seed in enumerate(seeds)])
        self._goals[:] = state.desired_goal
        return state

    def step(self, actions: Array) -> Step:
        """Take actions [count, A] in [-1, 1]."""
        rows, columns = [], self._description.columns
        extras = {
            name: np.zeros((len(actions), *shape), dtype) for name, (_, shape, dtype) in columns.items()
        }
        logged: dict[str, Array] = defaultdict(lambda: np.full(len(actions), np.nan))
        for index, action in enumerate(self._spec.scale(actions)):
            reached, reward, terminated, truncated, info = take_step(self._spec, self._envs[index], action)
            key = self._description.success_key
            success = float(np.all(info.get(key, False))) if key else np.nan
            for name, (key, _, _) in columns.items():
                extras[name][index] = self._task(index, info, key) if name == "task" else info.get(key, 0)
            for key, value in info.items():
                if isinstance(value, SCALARS) or (isinstance(value, np.ndarray) and _is_scalar(value)):
                    logged[str(key)][index] = value
            start = self._begin(index) if terminated or truncated else reached
            rows.append((reached, start, reward, terminated, truncated, success))
        reached_states, starts, *outcomes = zip(*rows, strict=True)
        reached, start = stack(reached_states), stack(starts)
        if GOAL_MOVE in columns:
            extras[GOAL_MOVE] = np.stack([self._goals, reached.desired_goal], axis=1)
        self._goals[:] = start.desired_goal
        rewards, terminations, truncations, successes = map(np.array, outcomes)
        return Step(reached, start, rewards, terminations, truncations, successes, extras, dict(logged))

    def close(self) -> None:
        while self._envs:
            with user_code(f"Closing {self._spec.id}"):
                self._envs.pop().close()

    def _begin(self, index: int, seed: int | None = None) -> State:
        env = self._envs[index]
        if self._twins and seed is not None:
            # The Hand's own reset leaves traces of the last episode, which a seed must not depend on.
            env.unwrapped._mujoco.mj_resetData(env.unwrapped.model, env.unwrapped.data)
        state, self._reset_infos[index] = begin_episode(self._spec, env, seed)
        return state

    def _task(self, index: int, info: dict, key: str) -> int:
        """The task's number. A name is hashed, so that all processes agree on it."""
        task = info.get(key, self._reset_infos[index].get(key))
        if task is None:
            raise InputError(f"task.task_key is '{key}', but {self._spec.id} has no such field in its info.")
        return int(task) if isinstance(task, int | np.integer) else zlib.crc32(str(task).encode())
