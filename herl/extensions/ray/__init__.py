"""Stepping the environments on several machines with Ray, which `ray.collectors=N` switches on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from herl.building import Extension
from herl.building.collecting import actions_per_episode, simulators
from herl.building.plan import Plan
from herl.config import Config
from herl.core import Array, State, StateDict, Step, VectorEnv, episode_seeds, require
from herl.envs import Description
from herl.envs.gym_backend import joined
from herl.extensions.ray.cluster import Actors


class RayCollectors(Extension):
    """Each worker calls `describe`, since a description holds a live environment that cannot be sent."""

    def __init__(self, plan: Plan, describe: Callable[[Config], Description]) -> None:
        super().__init__(plan)
        require(not plan.environment.single_instance, "Ray cannot copy a live instance. Give env its class.")
        require(plan.environment.has_time_limit, "Ray's collectors need a task.max_episode_steps.")
        self._make_host = partial(RemoteHost, describe, plan.config)

    def make_envs(self) -> VectorEnv:
        return RemoteEnvs(Actors(self._make_host, **dict(self.plan.config.ray)), self.plan)


class RemoteHost:
    """One worker's environments. They are built at the first call, which then reports any mistake."""

    def __init__(self, describe: Callable[[Config], Description], config: Config) -> None:
        self._make, self._calls = lambda: simulators(config, describe(config), workers=0), 0
        self._envs: VectorEnv | None = None

    def play(self, earlier: int, calls: Sequence[Array]) -> State | Step | None:
        """A round's first call has seeds, and the others actions. None if it missed the `earlier` calls."""
        if earlier not in (0, self._calls):
            return None
        self._envs, self._calls = self._envs or self._make(), earlier + len(calls)
        for number, argument in enumerate(calls, earlier):
            if number:
                self._envs.send(argument)
            result = self._envs.receive() if number else self._envs.reset(argument.tolist())
        return result


class RemoteEnvs:
    """The workers' environments as one `VectorEnv`.

    They are reset after each round, which lasts as long as an episode can. So a worker that replaces a lost
    one has only that round's actions to repeat, and the run goes on as if nothing had happened.
    """

    def __init__(self, actors: Actors, plan: Plan) -> None:
        self.spec, self.steps_per_action = plan.environment.spec, plan.config.env.action_repeat
        self.num_envs = plan.config.ray.collectors * plan.config.env.num_envs
        self._shares = np.split(np.arange(self.num_envs), plan.config.ray.collectors)
        self._actors, self._round_length, self.close = actors, actions_per_episode(plan), actors.close

    def reset(self, seeds: Sequence[int]) -> State:
        self._calls: list[Array] = []
        self._request(np.array(seeds))
        return self._reply()

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        self._request(actions.copy())

    def receive(self) -> Step:
        step = self._reply()
        if len(self._calls) <= self._round_length:
            return step
        # An episode that began late in the round ends before this step, as it does before a diverged one.
        is_open = ~(step.terminated | step.truncated)
        start = self.reset(episode_seeds(int(self._calls[0][0]), "training", self.num_envs))
        truncated, discarded = step.truncated | is_open, step.discarded | is_open
        return replace(step, start=start, truncated=truncated, discarded=discarded)

    def _request(self, argument: Array) -> None:
        for worker, share in enumerate(self._shares):
            self._actors.request(worker, len(self._calls), [argument[share]])
        self._calls.append(argument)

    def _reply(self) -> Any:
        replies = []
        for worker, share in enumerate(self._shares):
            while (reply := self._actors.reply(worker)) is None:
                self._actors.request(worker, 0, [argument[share] for argument in self._calls])
            replies.append(reply)
        return joined(replies, self._shares)

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: StateDict) -> None:
        raise NotImplementedError("A resumed run begins a new round.")
