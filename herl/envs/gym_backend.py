"""The Gymnasium back end, which steps any environment through its own `reset` and `step`.

`GymnasiumVectorEnv` divides the environments among `Host`s, which run in worker processes or in the caller's.
Every call into an environment goes through `reset` and `take_step`, which check what it returns.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.stopping import Abandoned, abandon_if_overdue, waiting_for
from herl.core.types import Array, State, StateDict, Step
from herl.envs.description import GOAL_MOVE, Description, reports_success, task_number
from herl.envs.simulations import DivergenceWarning, GymnasiumClone, divergence_counters, find_simulations
from herl.envs.worker import Worker
from herl.envs.wrappers import Outcome
from herl.errors import InputError, RunError, UserCodeError, require, user_code, user_frames

SCALARS = (int, float, np.integer, np.floating, np.bool_)
STEP = "(observation, reward, terminated, truncated, info)"


class GymnasiumVectorEnv:
    """Gymnasium environments as a `VectorEnv`. Without workers, they are stepped inside `receive`."""

    def __init__(self, description: Description, count: int, workers: int, steps_per_action: int = 1) -> None:
        self.spec, self.num_envs, self.steps_per_action = description.spec, count, steps_per_action
        self._shares = np.array_split(np.arange(count), max(workers, 1))
        self._divergences = DivergenceWarning(self.spec.id)
        self._pending: tuple[str, Array] | None = None
        if steps_per_action > 1:
            repeat = partial(ActionRepeat, steps=steps_per_action, add_rewards=not self.spec.goal_size)
            description = replace(description, blueprint=description.blueprint.with_wrapper(repeat))
        use_clones = description.template is not None
        # The fields that hold a live environment cannot be sent to another process.
        portable = replace(description, task=None, template=None, make_robot=None)
        hosts = [partial(Host, portable, len(share), use_clones) for share in self._shares]
        self._workers = [Worker(self.spec.id, host) for host in hosts] if workers else []
        self._host = None if workers else Host(description, count, use_clones)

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
        return self._join([worker.reply() for worker in self._workers])

    def _join(self, parts: list[Any]) -> Any:
        """Concatenate the hosts' steps, states, dicts or arrays. A key that one host lacks is NaN there."""
        if len(parts) == 1 or parts[0] is None:
            return parts[0]
        if isinstance(parts[0], Step):
            return Step(**self._join([vars(step) for step in parts]))
        if isinstance(parts[0], State):
            return State(*map(np.concatenate, zip(*parts, strict=True)))
        if isinstance(parts[0], dict):
            filled = [(part, np.full(len(at), np.nan)) for part, at in zip(parts, self._shares, strict=True)]
            keys = dict.fromkeys(key for part in parts for key in part)
            return {key: self._join([part.get(key, missing) for part, missing in filled]) for key in keys}
        return np.concatenate(parts)


class ActionRepeat(gymnasium.Wrapper):
    """Repeats each action for a number of `steps`, or until the episode ends.

    With goals the reward is the last step's, which relabelling can recompute. `add_rewards` makes it the sum.
    """

    def __init__(self, env: gymnasium.Env, steps: int, add_rewards: bool) -> None:
        super().__init__(env)
        self._steps, self._add_rewards = steps, add_rewards

    def step(self, action: Array) -> Outcome:
        total: Any = 0.0
        for _ in range(self._steps):
            # The environment may change the action in place.
            observation, reward, terminated, truncated, info = self.env.step(action.copy())
            total = total + reward if self._add_rewards else reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class Host:
    """Steps `count` environments one after another. With `use_clones`, they share one compiled model."""

    def __init__(self, description: Description, count: int, use_clones: bool) -> None:
        self._description, self._spec, blueprint = description, description.spec, description.blueprint
        if use_clones:
            template = description.template or blueprint.build().unwrapped
            self._envs = [blueprint.wrap(GymnasiumClone(template)) for _ in range(count)]
        else:
            self._envs = [self._build() for _ in range(count)]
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
            outcome = take_step(self._spec, self._envs[index], action)
            after, reward[index], terminated[index], truncated[index], info = outcome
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

    def _build(self) -> gymnasium.Env:
        try:
            return self._description.blueprint.make()
        except UserCodeError as error:
            if not self._description.one_per_process:
                raise
            raise UserCodeError(
                f"{error}\nIf it can run only once on this machine, build it yourself and give herl that "
                "instance: env=instance in Python, or env.id=my_file:instance env.num_envs=1."
            ) from error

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
    abandon_if_overdue()
    step = f"step of {spec.id}"
    try:
        with user_code(f"A {step}"), waiting_for(f"a {step}"):
            observation, reward, terminated, truncated, info = env.step(action)
    except UserCodeError as error:
        if "(expected 5, got 4)" in str(error.__cause__):
            fix = f"Split done into terminated and truncated: return {STEP}."
            raise InputError(f"The {step} returns four values. {fix}") from None
        if _broke_interface(error, "unpack|mapping|dict"):
            raise InputError(f"The {step} must return {STEP}, with a dict for info.") from None
        raise
    if not isinstance(info, Mapping):
        raise InputError(f"The {step} returned {info!r:.40} for its info. Return a dict, if only {{}}.")
    number = np.asarray(reward)
    if number.size != 1 or number.dtype.kind not in "biuf" or not math.isfinite(number.item()):
        raise RunError(f"{spec.id} returned the reward {reward}. It must be one finite number.")
    try:
        flags = bool(terminated), bool(truncated)
    except ValueError:
        raise InputError(f"The {step} must return one bool each for terminated and truncated.") from None
    return read_state(spec, observation), float(number.item()), *flags, dict(info)


def reset(id: str, env: gymnasium.Env, seed: int | None) -> tuple[Any, dict]:
    """Reset one environment, and check that it follows Gymnasium's interface."""
    abandon_if_overdue()
    outcome: Any = None
    try:
        with user_code(f"A reset of {id}"), waiting_for(f"a reset of {id}"):
            outcome = env.reset(seed=seed)
    except UserCodeError as error:
        if _broke_interface(error, "argument"):
            fix = "reset(self, *, seed=None, options=None), and call super().reset(seed=seed)"
            raise InputError(f"The reset of {id} must be written as {fix}.") from None
        if not _broke_interface(error, "unpack"):
            raise
    if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
        raise InputError(f"The reset of {id} must return (observation, info), with a dict for info.")
    return outcome


def _broke_interface(error: UserCodeError, pattern: str) -> bool:
    """Whether herl or Gymnasium, and not the environment, raised an error that matches the pattern."""
    cause = error.__cause__
    return bool(cause and not user_frames(cause) and re.search(pattern, str(cause)))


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
