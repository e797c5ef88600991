"""The back end that steps any environment through Gymnasium."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from herl.core.types import Array, State, StateDict, Step
from herl.envs.description import Description
from herl.envs.gym.host import Host
from herl.envs.gym.worker import Worker
from herl.envs.mujoco.divergence import DivergenceWarning
from herl.errors import InputError, require


class GymnasiumVectorEnv:
    """Gymnasium environments, divided among worker processes or stepped in the caller's."""

    def __init__(self, description: Description, num_envs: int, workers: int, action_repeat: int) -> None:
        self.num_envs, self.spec = num_envs, description.spec
        self.steps_per_action = action_repeat
        self._divergences = DivergenceWarning(self.spec.id)
        self._shares = np.array_split(np.arange(num_envs), max(workers, 1))
        self._hosts: Sequence[Worker | InProcess] = (
            [Worker(description, len(share), action_repeat) for share in self._shares]
            if workers
            else [InProcess(Host(description, num_envs, action_repeat, description.template is not None))]
        )
        self._pending = False

    def reset(self, seeds: Sequence[int]) -> State:
        require(len(seeds) == self.num_envs, f"Give {self.num_envs} seeds, one for each environment.")
        if self._pending:
            self._replies()
        self._request("reset", np.array([int(seed) for seed in seeds], object))
        return _join(self._replies())

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        self._request("step", np.asarray(actions))

    def receive(self) -> Step:
        steps = self._replies()
        step = steps[0] if len(steps) == 1 else _join_steps(steps)
        self._divergences.count(np.asarray(step.discarded))
        return step

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: StateDict) -> None:
        raise InputError("The Gymnasium back end cannot continue in the middle of an episode. Reset it.")

    def close(self) -> None:
        # All are told first, so that they shut down side by side.
        for host in self._hosts:
            host.hang_up()
        for host in self._hosts:
            host.close()

    def _request(self, method: str, arguments: Array) -> None:
        self._pending = True
        for host, share in zip(self._hosts, self._shares, strict=True):
            host.request(method, arguments[share])

    def _replies(self) -> list[Any]:
        require(self._pending, "Call send before receive.")
        self._pending = False
        return [host.reply() for host in self._hosts]


class InProcess:
    """The in-process version of `Worker`. It does the work when it is asked for the reply."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def request(self, method: str, argument: Any) -> None:
        self._method, self._argument = method, argument

    def reply(self) -> Any:
        return getattr(self._host, self._method)(self._argument)

    def close(self) -> None:
        self._host.close()

    hang_up = close


def _join_steps(steps: Sequence[Step]) -> Step:
    info = {
        key: np.concatenate([step.info.get(key, np.full(len(step.reward), np.nan)) for step in steps])
        for key in dict.fromkeys(key for step in steps for key in step.info)
    }
    return Step(**_join([vars(step) | {"info": {}} for step in steps]) | {"info": info})


def _join(parts: Sequence[Any]) -> Any:
    """Concatenate the hosts' arrays, or their states or dicts of arrays."""
    if isinstance(parts[0], State):
        return State(*map(np.concatenate, zip(*parts, strict=True)))
    if isinstance(parts[0], dict):
        return {key: _join([part[key] for part in parts]) for key in parts[0]}
    return None if parts[0] is None else np.concatenate(parts)
