"""The Gymnasium back end, which steps any environment through its own `reset` and `step`.

`GymnasiumVectorEnv` divides the environments among `Host`s, which run in worker processes or in the caller's.
Every call into an environment goes through `reset` and `take_step`, which check what it returns.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from herl.core import Abandoned, Array, EnvSpec, State, StateDict, Step, abandon_if_overdue, waiting_for
from herl.envs.description import GOAL_MOVE, Description, reports_success, task_number
from herl.envs.simulations import DivergenceWarning, GymnasiumClone, divergence_counters, find_simulations
from herl.envs.worker import Worker
from herl.errors import InputError, RunError, UserCodeError, require, user_code, user_frames

SCALARS = (int, float, np.integer, np.floating, np.bool_)
INTERFACE = {
    "reset": "be written as reset(self, *, seed=None, options=None), and it must return (observation, info)",
    "step": "return (observation, reward, terminated, truncated, info)",
}


class GymnasiumVectorEnv:
    """Gymnasium environments as a `VectorEnv`. Without workers, they are stepped inside `receive`."""

    def __init__(self, description: Description, count: int, workers: int, steps_per_action: int = 1) -> None:
        self.spec, self.num_envs, self.steps_per_action = description.spec, count, steps_per_action
        self._shares = np.array_split(np.arange(count), max(workers, 1))
        self._divergences = DivergenceWarning(self.spec.id)
        self._pending: tuple[str, Array] | None = None
        host = partial(Host, use_clones=description.template is not None, steps_per_action=steps_per_action)
        # The fields that hold a live environment cannot be sent to another process.
        portable = replace(description, task=None, template=None, make_robot=None)
        hosts = [partial(host, portable, len(share)) for share in self._shares]
        self._workers = [Worker(self.spec.id, each) for each in hosts] if workers else []
        self._host = None if workers else host(description, count)

    def reset(self, seeds: Sequence[int]) -> State:
        require(len(seeds) == self.num_envs, f"Give {self.num_envs} seeds, one for each environment.")
        if self._pending:
            self._reply()
        self._request("reset", np.array([int(seed) for seed in seeds], object))
        return self._reply()

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        self._request("step", np.array(actions))

    def receive(self) -> Step:
        step = self._reply()
        for _ in range(step.discarded.sum()):
            self._divergences.count()
        return step

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: StateDict) -> None:
        raise InputError("The Gymnasium back end cannot continue in the middle of an episode. Reset it.")

    def close(self) -> None:
        if self._host:
            self._host.close()
        # All workers are told first, so that they shut down side by side.
        for worker in self._workers:
            worker.hang_up()
        for worker in self._workers:
            worker.close()

    def _request(self, method: str, arguments: Array) -> None:
        """Ask each host to call a method with its share of `arguments` [N, ...]."""
        self._pending = method, arguments
        for worker, share in zip(self._workers, self._shares, strict=False):
            worker.request(method, arguments[share])

    def _reply(self) -> Any:
        if not self._pending:
            raise InputError("Call send before receive.")
        (method, arguments), self._pending = self._pending, None
        if self._host:
            return getattr(self._host, method)(arguments)
        replies = [worker.reply() for worker in self._workers]
        return joined(replies, self._shares) if replies[1:] else replies[0]


def joined(parts: list[Any], shares: Sequence[Array]) -> Any:
    """Concatenate the hosts' steps, states, dicts or arrays. A key that one host lacks is NaN there."""
    if parts[0] is None:
        return None
    if isinstance(parts[0], Step):
        return Step(**joined([vars(step) for step in parts], shares))
    if isinstance(parts[0], State):
        return State(*map(np.concatenate, zip(*parts, strict=True)))
    if isinstance(parts[0], dict):
        filled = [(part, np.full(len(at), np.nan)) for part, at in zip(parts, shares, strict=True)]
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: joined([part.get(key, missing) for part, missing in filled], shares) for key in keys}
    return np.concatenate(parts)


class Host:
    """Steps `count` environments one after another. With `use_clones`, they share one compiled model."""

    def __init__(self, description: Description, count: int, use_clones: bool, steps_per_action: int) -> None:
        self._description, self._spec, blueprint = description, description.spec, description.blueprint
        self._steps_per_action = steps_per_action
        if use_clones:
            template = description.template or blueprint.build().unwrapped
            self._envs = [blueprint.wrap(GymnasiumClone(template)) for _ in range(count)]
        else:
            self._envs = [blueprint.make() for _ in range(count)]
        self._ended: set[int] = set()
        self._states: dict[int, State] = {}
        self._reset_infos: dict[int, dict] = {}
        self._counters: dict[int, list[Array]] = {}

    def reset(self, seeds: Sequence[int]) -> State:
        self._ended.clear()
        for index, seed in enumerate(seeds):
            self._begin_episode(index, seed)
        return stack(list(self._states.values()))

    def step(self, actions: Array) -> Step:
        """Take actions [count, A] in [-1, 1]. Without `auto_reset`, an ended episode stands still."""
        count, columns, success_key = len(actions), self._description.columns, self._description.success_key
        reached, reward, success = list(self._states.values()), np.zeros(count), np.full(count, np.nan)
        terminated, truncated, diverged = np.zeros((3, count), bool)
        extras = {name: np.zeros((count, *shape), dtype) for name, (_, shape, dtype) in columns.items()}
        logged: dict[str, Array] = defaultdict(lambda: np.full(count, np.nan))
        for index, action in enumerate(self._spec.scale(actions)):
            if index in self._ended:
                continue
            before = self._states[index]
            for _ in range(self._steps_per_action):
                # The environment may change the action in place.
                outcome = take_step(self._spec, self._envs[index], action.copy())
                after, paid, terminated[index], truncated[index], info = outcome
                # With goals only the last reward counts, because relabelling can recompute no other.
                reward[index] = paid if self._spec.goal_size else reward[index] + paid
                if terminated[index] or truncated[index]:
                    break
            if any(counter.any() for counter in self._counters[index]):
                after, terminated[index], truncated[index], diverged[index] = before, False, True, True
            reached[index] = self._states[index] = after
            if success_key:
                success[index] = reports_success(info, success_key) and not diverged[index]
            for name, (key, _, _) in columns.items():
                extras[name][index] = self._task(index, info, key) if name == "task" else info.get(key, 0)
            if GOAL_MOVE in columns:
                extras[GOAL_MOVE][index] = before.desired_goal, after.desired_goal
            for key, value in info.items():
                if isinstance(value[()] if isinstance(value, np.ndarray) else value, SCALARS):
                    logged[str(key)][index] = value
            if terminated[index] or truncated[index]:
                if self._description.auto_reset:
                    self._begin_episode(index)
                else:
                    self._ended.add(index)
        states = stack(reached), stack(list(self._states.values()))
        return Step(*states, reward, terminated, truncated, success, extras, dict(logged), diverged)

    def close(self) -> None:
        id = self._spec.id
        while self._envs:
            with suppress(Abandoned), user_code(f"Closing {id}"), waiting_for(f"{id} to close"):
                self._envs.pop().close()

    def _begin_episode(self, index: int, seed: int | None = None) -> None:
        self._states[index], self._reset_infos[index] = begin_episode(self._spec, self._envs[index], seed)
        # The search is repeated because a reset may have built a new simulation.
        self._counters[index] = [divergence_counters(data) for data in find_simulations(self._envs[index])]
        for counter in self._counters[index]:
            counter.fill(0)

    def _task(self, index: int, info: dict, key: str) -> int:
        task = info.get(key, self._reset_infos[index].get(key))
        if task is None:
            raise InputError(f"task.task_key is '{key}', but {self._spec.id} has no such field in its info.")
        return task_number(task)


def take_step(spec: EnvSpec, env: gymnasium.Env, action: Array) -> tuple[State, float, bool, bool, dict]:
    """Step one environment with an action in its own bounds, and check what it returns."""
    with _calling("step", spec.id):
        observation, reward, terminated, truncated, info = env.step(action)
        rest = bool(terminated), bool(truncated), {**info}
    number = np.asarray(reward)
    if number.size != 1 or number.dtype.kind not in "biuf" or not math.isfinite(number.item()):
        raise RunError(f"{spec.id} returned the reward {reward}. It must be one finite number.")
    return read_state(spec, observation), float(number.item()), *rest


def reset(id: str, env: gymnasium.Env, seed: int | None) -> tuple[Any, dict]:
    """Reset one environment, and check that it follows Gymnasium's interface."""
    with _calling("reset", id):
        observation, info = env.reset(seed=seed)
        return observation, {**info}


@contextmanager
def _calling(method: str, id: str) -> Iterator[None]:
    """Tell a breach of Gymnasium's interface, which raises outside the user's code, from a bug inside it."""
    abandon_if_overdue()
    try:
        with user_code(f"A {method} of {id}"), waiting_for(f"a {method} of {id}"):
            yield
    except UserCodeError as error:
        cause = error.__cause__ or error
        if user_frames(cause) or not re.search("unpack|mapping|dict|argument|ambiguous", str(cause)):
            raise
        fix = f"It must {INTERFACE[method]}, where info is a dict."
        raise InputError(f"The {method} of {id} breaks Gymnasium's interface: {cause}. {fix}") from None


def begin_episode(spec: EnvSpec, env: gymnasium.Env, seed: int | None = None) -> tuple[State, dict]:
    """`reset`, with the observation as a flat state."""
    observation, info = reset(spec.id, env, seed)
    return read_state(spec, observation), info


def stack(states: Sequence[State]) -> State:
    return State(*map(np.array, zip(*states, strict=True)))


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
