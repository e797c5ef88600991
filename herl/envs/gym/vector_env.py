"""The back end that steps any environment through Gymnasium."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from herl.core.types import Array, State, StateDict, Step
from herl.envs.description import Description
from herl.envs.gym.host import Host
from herl.envs.gym.worker import Worker
from herl.errors import InputError, require


class GymnasiumVectorEnv:
    """Stock environments, shared out among worker processes or hosted by the caller."""

    def __init__(self, description: Description, num_envs: int, workers: int) -> None:
        self.num_envs, self.spec = num_envs, description.spec
        self.steps_per_action = 1
        self._shares = np.array_split(np.arange(num_envs), max(workers, 1))
        self._hosts: Sequence[Worker | InProcess] = (
            [Worker(description, len(share)) for share in self._shares]
            if workers
            else [InProcess(Host(description, num_envs, description.template is not None))]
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
        steps: list[Step] = self._replies()
        if len(steps) == 1:
            return steps[0]
        info = {
            key: np.concatenate([step.info.get(key, np.full(len(step.reward), np.nan)) for step in steps])
            for key in dict.fromkeys(key for step in steps for key in step.info)
        }
        return Step(**_join([vars(step) | {"info": {}} for step in steps]) | {"info": info})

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

    def _request(self, method: str, rows: Array) -> None:
        self._pending = True
        for host, share in zip(self._hosts, self._shares, strict=True):
            host.request(method, rows[share])

    def _replies(self) -> list[Any]:
        require(self._pending, "Call send before receive.")
        self._pending = False
        return [host.reply() for host in self._hosts]


class InProcess:
    """A host with the manners of a `Worker`: it does the work when asked for the reply."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def request(self, method: str, argument: Any) -> None:
        self._method, self._argument = method, argument

    def reply(self) -> Any:
        return getattr(self._host, self._method)(self._argument)

    def close(self) -> None:
        self._host.close()

    hang_up = close


def _join(parts: Sequence[Any]) -> Any:
    """Concatenate the hosts' arrays, or their states or dicts of arrays."""
    if isinstance(parts[0], State):
        return State(*map(np.concatenate, zip(*parts, strict=True)))
    if isinstance(parts[0], dict):
        return {key: _join([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)
