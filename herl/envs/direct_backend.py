"""The direct back end, which steps a `Robot` with MuJoCo itself.

Background threads make one call of `mj_step` for each environment, during which MuJoCo releases the GIL. The
caller's thread does everything else, for the whole batch at once.
"""

import json
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any, Protocol

import mujoco
import numpy as np

from herl.core import Array, EnvSpec, State, StateDict, Step, require
from herl.core.threads import SharedWork, end_pool
from herl.envs.simulations import DivergenceWarning, divergence_counters

INTEGRATION = mujoco.mjtState.mjSTATE_INTEGRATION


class Robot(Protocol):
    """N simulations of one MuJoCo model. Controls and observations are computed for all of them at once."""

    model: mujoco.MjModel
    data: list[mujoco.MjData]
    substeps: int
    """The number of physics steps in one environment step."""
    relative_control: bool
    """Whether `control` depends on the state, so that a repeated action must be applied again each step."""
    parallel_resets: bool
    """Whether a reset is mostly physics, which releases the GIL, and so is worth running in threads."""

    def reset(self, index: int, random: np.random.Generator) -> Array:
        """Begin an episode in one simulation, and return its desired goal [G]."""

    def control(self, actions: Array) -> None:
        """Set the controls for actions [N, A] in [-1, 1]."""

    def observe(self) -> tuple[Array, Array]:
        """Observations [N, O] and achieved goals [N, G]. It is called after every step and reset."""


class DirectVectorEnv:
    """A robot's N simulations as a `VectorEnv`, scored by a `task` that has `reward` and `success`."""

    def __init__(self, robot: Robot, spec: EnvSpec, task: Any, threads: int, steps_per_action: int) -> None:
        self.spec, self.num_envs, self.steps_per_action = spec, len(robot.data), steps_per_action
        self._robot, self._task = robot, task
        # Absolute controls stay in force, so one call of MuJoCo covers all steps of an action.
        self._steps_per_call = 1 if robot.relative_control else steps_per_action
        self._step_with([robot.model] * self.num_envs)
        self._stepping = SharedWork(threads)
        self._resetting = SharedWork(threads if robot.parallel_resets else 0)
        self._counters = [divergence_counters(data) for data in robot.data]
        self._divergences = DivergenceWarning(spec.id)
        self._random = [np.random.default_rng() for _ in robot.data]
        self._goals = np.zeros((self.num_envs, spec.goal_size), np.float32)
        self._elapsed = np.zeros(self.num_envs, int)
        self._start = self._observe()

    def separate_models(self) -> list[mujoco.MjModel]:
        """From now on, step each simulation with its own copy of the model, which the caller may change."""
        models = [copy(self._robot.model) for _ in range(self.num_envs)]
        self._step_with(models)
        return models

    def reset(self, seeds: Sequence[int]) -> State:
        require(len(seeds) == self.num_envs, f"Give {self.num_envs} seeds, one for each environment.")
        self._stepping.finish()
        self._random = [np.random.default_rng(int(seed)) for seed in seeds]
        # A robot's own reset may leave traces of the last episode, such as the solver's warm start.
        for data in self._robot.data:
            mujoco.mj_resetData(self._robot.model, data)
        self._start = self._begin_episodes(np.arange(self.num_envs))
        return self._start

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        self._actions = np.clip(actions, -1, 1).astype(np.float32)
        self._robot.control(self._actions)
        self._stepping.start(self._jobs)

    def receive(self) -> Step:
        self._stepping.finish()
        self._elapsed += self._steps_per_call
        reached = self._observe()
        for _ in range(self.steps_per_action // self._steps_per_call - 1):
            (running,) = (self._elapsed < self.spec.max_episode_steps).nonzero()
            self._robot.control(self._actions)
            self._stepping.start([self._jobs[index] for index in running])
            self._stepping.finish()
            self._elapsed[running] += 1
            reached = self._observe()
        diverged = self._undo_divergence(reached)
        _, achieved, goal = reached
        reward = self._task.reward(achieved, goal, {})
        success = self._task.success(achieved, goal).astype(np.float32)
        terminated = np.zeros_like(diverged)
        truncated = (self._elapsed >= self.spec.max_episode_steps) | diverged
        (ended,) = truncated.nonzero()
        self._start = self._begin_episodes(ended) if len(ended) else State(*(part.copy() for part in reached))
        info = {"is_success": success.copy()}
        return Step(reached, self._start, reward, terminated, truncated, success, {}, info, diverged)

    def state_dict(self) -> StateDict:
        self._stepping.finish()
        model, simulations = self._robot.model, self._robot.data
        physics = np.empty((self.num_envs, mujoco.mj_stateSize(model, INTEGRATION)))
        for data, state in zip(simulations, physics, strict=True):
            mujoco.mj_getState(model, data, state, INTEGRATION)
        return {
            "physics": physics,
            # Relative controls start from these poses, which lag the joints and cannot be recomputed.
            "positions": np.array([data.xpos for data in simulations]),
            "rotations": np.array([data.xquat for data in simulations]),
            "random": [json.dumps(random.bit_generator.state) for random in self._random],
            "goals": self._goals.copy(),
            "elapsed": self._elapsed.copy(),
        }

    def load_state_dict(self, state: StateDict) -> None:
        advice = "The saved simulators differ in number, task or physics. Resume with the saved settings."
        require(state["physics"].shape == self.state_dict()["physics"].shape, advice)
        for index, data in enumerate(self._robot.data):
            mujoco.mj_setState(self._robot.model, data, state["physics"][index], INTEGRATION)
            data.xpos, data.xquat = state["positions"][index], state["rotations"][index]
            self._random[index].bit_generator.state = json.loads(state["random"][index])
        self._goals[:], self._elapsed[:] = state["goals"], state["elapsed"]

    def close(self) -> None:
        end_pool()

    def _step_with(self, models: list[mujoco.MjModel]) -> None:
        steps = self._steps_per_call * self._robot.substeps
        pairs = zip(models, self._robot.data, strict=True)
        self._jobs = [partial(mujoco.mj_step, model, data, steps) for model, data in pairs]

    def _undo_divergence(self, reached: State) -> Array:
        """[N] which simulations diverged. Their entries of `reached` go back to where the step began."""
        diverged = np.array(self._counters).any(1) | ~np.isfinite(reached.observation).all(1)
        for index in diverged.nonzero()[0]:
            for part, start in zip(reached, self._start, strict=True):
                part[index] = start[index]
            mujoco.mj_resetData(self._robot.model, self._robot.data[index])
            self._divergences.count()
        return diverged

    def _begin_episodes(self, indices: Array) -> State:
        def begin(index: int) -> None:
            self._goals[index] = self._robot.reset(index, self._random[index])

        self._resetting.start(partial(begin, index) for index in indices)
        self._resetting.finish()
        self._elapsed[indices] = 0
        return self._observe()

    def _observe(self) -> State:
        observation, achieved = self._robot.observe()
        return State(observation.astype(np.float32), achieved.astype(np.float32), self._goals.copy())
