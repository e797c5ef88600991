"""Goals of the user's choosing during training, in place of the environment's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from herl.core import Array, GoalTask, State, StateDict, Step, VectorEnv, require
from herl.envs import VectorEnvWrapper

GoalHook = Callable[[State, np.random.Generator], Array]
"""From the first states [n, ...] of new episodes, which hold the task's own goals, to goals [n, G]."""


class WithTrainingGoals(VectorEnvWrapper):
    """Vector environments whose episodes pursue, and are rewarded for, the hook's goals.

    `success` stays the environment's verdict on its own goal.
    """

    def __init__(self, envs: VectorEnv, task: GoalTask, hook: GoalHook) -> None:
        super().__init__(envs)
        self.task, self.hook = task, hook

    def reset(self, seeds: Sequence[int]) -> State:
        state, self.random = self.envs.reset(seeds), np.random.default_rng(seeds).spawn(1)[0]
        self._own, self._goals = state.desired_goal, state.desired_goal.copy()
        return self._begin(state, np.ones(self.num_envs, bool))

    def receive(self) -> Step:
        return self._with_goals(self.envs.receive())

    def _with_goals(self, step: Step) -> Step:
        achieved, extras, task = step.reached.achieved_goal, step.extras, self.task
        bonus = step.reward - task.reward(achieved, self._own, extras)
        reward = bonus + task.reward(achieved, self._goals, extras)
        # Reaching the environment's own goal resets it, but is no ending for another goal.
        crashed = step.terminated & ~task.terminated(achieved, self._own, extras)
        ended = step.terminated | step.truncated
        reached = step.reached._replace(desired_goal=self._goals.copy())
        self._own = step.start.desired_goal
        step = replace(step, reached=reached, start=self._begin(step.start, ended))
        return replace(step, reward=reward, terminated=crashed, truncated=ended & ~crashed)

    def _begin(self, state: State, fresh: Array) -> State:
        if fresh.any():
            first = State(*(part[fresh] for part in state))
            goals = np.asarray(self.hook(first, self.random))
            advice = f"env.training_goals must return finite goals of shape {first.desired_goal.shape}."
            require(goals.shape == first.desired_goal.shape and np.isfinite(goals).all(), advice)
            self._goals[fresh] = goals
        return state._replace(desired_goal=self._goals.copy())

    def state_dict(self) -> StateDict | None:
        envs, random = self.envs.state_dict(), self.random.bit_generator.state
        return envs and {"envs": envs, "own": self._own, "goals": self._goals, "random": random}

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state["envs"])
        self._own, self._goals = state["own"], state["goals"]
        self.random.bit_generator.state = state["random"]
