"""Wrappers around a `VectorEnv`."""

from collections.abc import Sequence

from herl.core.types import Array, State, StateDict, Step, VectorEnv


class VectorEnvWrapper:
    """Forwards everything to `envs`. A subclass overrides only what it changes."""

    def __init__(self, envs: VectorEnv) -> None:
        self.envs = envs
        self.spec, self.num_envs, self.steps_per_action = envs.spec, envs.num_envs, envs.steps_per_action

    def reset(self, seeds: Sequence[int]) -> State:
        return self.envs.reset(seeds)

    def send(self, actions: Array) -> None:
        self.envs.send(actions)

    def receive(self) -> Step:
        return self.envs.receive()

    def state_dict(self) -> StateDict | None:
        return self.envs.state_dict()

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state)

    def close(self) -> None:
        self.envs.close()
