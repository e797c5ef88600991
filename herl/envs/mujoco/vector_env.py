"""The back end that steps MuJoCo itself, for the Fetch and Hand tasks.

A background thread makes one call per environment, during which MuJoCo releases the GIL. Everything else is
done for the whole batch by the caller. Episodes start through the stock environment's own methods.
"""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import mujoco
import numpy as np

from herl.core.types import Array, State, StateDict, Step
from herl.envs.description import Description
from herl.envs.mujoco.thread_pool import SharedWork
from herl.envs.registry import twin
from herl.envs.robotics.fetch import FetchRobots, is_fetch
from herl.envs.robotics.hand import HandRobots, is_dropped
from herl.envs.robotics.reduced_fetch import reduced_fetch
from herl.envs.robotics.reduced_hand import reduced_hand
from herl.errors import RunError, require

INTEGRATION = mujoco.mjtState.mjSTATE_INTEGRATION


class DirectVectorEnv:
    """N simulators that share one model."""

    def __init__(
        self,
        description: Description,
        num_envs: int,
        threads: int,
        reduced_physics: bool,
        drop_penalty: float | None,
        action_repeat: int,
    ) -> None:
        template: Any = description.template
        fetch = is_fetch(template)
        if reduced_physics:
            template = reduced_fetch(template) if fetch else reduced_hand(template)
        self.num_envs, self.spec = num_envs, description.spec
        self._task: Any = description.task
        self._envs = [twin(template) for _ in range(num_envs)]
        self._robots = FetchRobots(self._envs) if fetch else HandRobots(self._envs, reduced_physics)
        self.steps_per_action, substeps = action_repeat, action_repeat * template.n_substeps
        self._steps = [partial(mujoco.mj_step, env.model, env.data, substeps) for env in self._envs]
        self._goals = np.zeros((num_envs, self.spec.goal_size), np.float32)
        self._elapsed, self._drop_penalty = np.zeros(num_envs, int), drop_penalty
        # Fetch's resets are mostly Python, so sharing them would only contend for the GIL.
        self._share_resets = not fetch
        self._work = SharedWork(threads)

    def reset(self, seeds: Sequence[int]) -> State:
        require(len(seeds) == self.num_envs, f"Give {self.num_envs} seeds, one for each environment.")
        self._work.finish()
        for env, seed in zip(self._envs, seeds, strict=True):
            env.np_random = np.random.default_rng(int(seed))
            # The Hand's own reset leaves traces of the last episode, which a seed must not depend on.
            mujoco.mj_resetData(env.model, env.data)
        return self._begin_episodes(np.arange(self.num_envs))

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        self._robots.control(np.clip(actions, -1, 1).astype(np.float32))
        self._work.start(self._steps)

    def receive(self) -> Step:
        self._work.finish()
        self._elapsed += self.steps_per_action
        reached = self._observe()
        reward = self._task.reward(reached.achieved_goal, reached.desired_goal, {})
        success = self._task.success(reached.achieved_goal, reached.desired_goal).astype(np.float32)
        dropped = np.zeros(self.num_envs, bool)
        if self._drop_penalty is not None:
            dropped = is_dropped(reached.achieved_goal)
            reward = reward - np.float32(self._drop_penalty) * dropped
        over = (self._elapsed >= self.spec.max_episode_steps) & ~dropped
        (ended,) = (dropped | over).nonzero()
        start = self._begin_episodes(ended) if len(ended) else State(*(part.copy() for part in reached))
        return Step(reached, start, reward, dropped, over, success, info={"is_success": success.copy()})

    def state_dict(self) -> StateDict:
        self._work.finish()
        physics = np.empty((self.num_envs, mujoco.mj_stateSize(self._envs[0].model, INTEGRATION)))
        for env, row in zip(self._envs, physics, strict=True):
            mujoco.mj_getState(env.model, env.data, row, INTEGRATION)
        return {
            "physics": physics,
            # Fetch aims from these poses, which lag the joints by a substep and cannot be recomputed.
            "positions": np.array([env.data.xpos for env in self._envs]),
            "rotations": np.array([env.data.xquat for env in self._envs]),
            "random": [json.dumps(env.np_random.bit_generator.state) for env in self._envs],
            "goals": self._goals.copy(),
            "elapsed": self._elapsed.copy(),
        }

    def load_state_dict(self, state: StateDict) -> None:
        require(
            state["physics"].shape == self.state_dict()["physics"].shape,
            "The saved simulators differ in number, task or physics. Resume with the saved settings.",
        )
        for index, env in enumerate(self._envs):
            mujoco.mj_setState(env.model, env.data, state["physics"][index], INTEGRATION)
            env.data.xpos, env.data.xquat = state["positions"][index], state["rotations"][index]
            env.np_random.bit_generator.state = json.loads(state["random"][index])
        self._goals[:], self._elapsed[:] = state["goals"], state["elapsed"]

    def close(self) -> None:
        self._work.close()

    def _begin_episodes(self, indices: Array) -> State:
        if self._share_resets:
            self._work.start([partial(self._begin_episode, index) for index in indices])
            self._work.finish()
        else:
            for index in indices:
                self._begin_episode(index)
        self._elapsed[indices] = 0
        return self._observe()

    def _begin_episode(self, index: int) -> None:
        env = self._envs[index]
        while not env._reset_sim():
            pass
        self._goals[index] = env._sample_goal()

    def _observe(self) -> State:
        observation, achieved = self._robots.observe()
        if not np.isfinite(observation).all():
            raise RunError(
                f"The simulation of {self.spec.id} diverged: its observation holds NaN or infinity."
            )
        return State(observation.astype(np.float32), achieved.astype(np.float32), self._goals.copy())
