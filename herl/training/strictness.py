"""Training to a tighter tolerance than the task's.

A sparse reward gives no reason to come closer than the tolerance, so policies stop at its very edge and
then miss by a hair. Training inside a margin removes those failures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from herl.core.types import Array, CurvedTask, Episode, Extras, GoalTask, State, StateDict, Step, VectorEnv
from herl.geometry import goal_distance


@dataclass(frozen=True)
class StricterTask:
    """Rewards as if the achieved goal were `strictness` times as far away."""

    task: GoalTask
    strictness: float

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return self.task.reward_range

    @cached_property
    def _curved(self) -> GoalTask | None:
        return self.task.for_training(self.strictness) if isinstance(self.task, CurvedTask) else None

    def distance(self, achieved: Array, goal: Array) -> Array:
        return goal_distance(self.task, achieved, goal)

    def for_training(self, strictness: float) -> GoalTask:
        return replace(self, strictness=self.strictness * strictness)

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        if self._curved:
            return self._curved.reward(achieved, goal, extras)
        return self.task.reward(goal + self.strictness * (achieved - goal), goal, extras)

    def change(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] what turns the task's own rewards into the stricter ones."""
        return self.reward(achieved, goal, extras) - self.task.reward(achieved, goal, extras)

    def rescore(self, episode: Episode) -> Episode:
        _, achieved, goal = episode.states
        return replace(episode, reward=episode.reward + self.change(achieved[1:], goal[:-1], episode.extras))

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.task.terminated(achieved, goal, extras)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        return self.task.embed(goals, rotation_only)


class WithStricterReward:
    """Vector environments that give the stricter task's reward. `success` stays their own."""

    def __init__(self, envs: VectorEnv, stricter: StricterTask) -> None:
        self.envs, self.stricter, self.num_envs = envs, stricter, envs.num_envs
        self.spec, self.steps_per_action = envs.spec, envs.steps_per_action

    def reset(self, seeds: Sequence[int]) -> State:
        state = self.envs.reset(seeds)
        self._goals = state.desired_goal.copy()
        return state

    def send(self, actions: Array) -> None:
        self.envs.send(actions)

    def receive(self) -> Step:
        step = self.envs.receive()
        change = self.stricter.change(step.reached.achieved_goal, self._goals, step.extras)
        self._goals = step.start.desired_goal.copy()
        return replace(step, reward=step.reward + change)

    def state_dict(self) -> StateDict | None:
        envs = self.envs.state_dict()
        return None if envs is None else {"envs": envs, "goals": self._goals}

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state["envs"])
        self._goals = state["goals"]

    def close(self) -> None:
        self.envs.close()
