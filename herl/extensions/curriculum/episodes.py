"""Training episodes that go to a rarely achieved goal, and explore onwards from there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from herl.core import Array, GoalTask, State, StateDict, Step, VectorEnv
from herl.extensions.curriculum.frontier import Attempt, Frontier
from herl.geometry import distance
from herl.training.exploration import Aim, Context, Explorer
from herl.training.training_goals import WithTrainingGoals

PATIENCE = 1 / 12
"""An episode is stuck once it has achieved no new goal for this share of the time limit."""
TURNING = 0.2
"""The probability that a held random action is drawn anew."""
ROAMING_RADII, ROAMING_TURNING = 5, 0.07
"""How far ahead a roaming episode aims, and the probability that its heading is drawn anew."""


@dataclass
class Trail:
    """The distinct goals that an open episode has achieved."""

    achieved: Array
    """[n, G] each further than the frontier's radius from the earlier ones."""
    points: Array
    """[n, E] the same, embedded."""
    is_own: bool
    """Whether it pursues the task's own goal."""
    arrived: bool = False
    idle: int = 0
    """Actions since it last achieved a new goal."""


class WithFrontierGoals(WithTrainingGoals):
    """Training goals that a `Frontier` chooses. It learns from each episode that ends."""

    def __init__(self, envs: VectorEnv, task: GoalTask, frontier: Frontier) -> None:
        super().__init__(envs, task, lambda first, random: frontier.choose(first[1], first[2], random))
        self.frontier = frontier
        self._patience = math.ceil(PATIENCE * self.spec.max_episode_steps / self.steps_per_action)
        self._trails: dict[int, Trail] = {}

    def wandering(self) -> Array:
        """[N] bool: the episodes that have arrived at a landmark, or got stuck on the way.

        An achieved goal that has yet to move is not stuck: a robot may still be reaching for its object.
        """
        return np.array([self._wanders(self._trails[env]) for env in range(self.num_envs)])

    def _wanders(self, trail: Trail) -> bool:
        is_stuck = trail.idle >= self._patience and len(trail.points) > 1
        return not trail.is_own and (trail.arrived or is_stuck)

    def reset(self, seeds: Sequence[int]) -> State:
        for env, trail in sorted(self._trails.items()):
            if trail.idle or len(trail.points) > 1:  # The others have not taken a step.
                self._end(env)
        return super().reset(seeds)

    def receive(self) -> Step:
        step, radius = self.envs.receive(), self.frontier.radius
        achieved = step.reached.achieved_goal
        points = self.task.embed(achieved)
        is_there = distance(points, self.task.embed(self._goals)) <= radius
        for env, trail in self._trails.items():
            trail.arrived, trail.idle = trail.arrived or bool(is_there[env]), trail.idle + 1
            if distance(trail.points, points[env]).min() > radius:
                trail.achieved = np.concatenate([trail.achieved, achieved[env, None]])
                trail.points, trail.idle = np.concatenate([trail.points, points[env, None]]), 0
        for env in np.flatnonzero(step.terminated | step.truncated).tolist():
            self._end(env)
        return self._with_goals(step)

    def _end(self, env: int) -> None:
        trail = self._trails[env]
        goal, own = self._goals[env].copy(), self._own[env].copy()
        self.frontier.add(Attempt(trail.achieved, goal, own, trail.arrived))

    def _begin(self, state: State, fresh: Array) -> State:
        goals = super()._begin(state, fresh).desired_goal
        for env in np.flatnonzero(fresh).tolist():
            start, is_own = state.achieved_goal[[env]], np.array_equal(goals[env], state.desired_goal[env])
            self._trails[env] = Trail(start, self.task.embed(start), is_own)
        # The task may move its own goal during an episode.
        own = [env for env, trail in self._trails.items() if trail.is_own]
        self._goals[own] = state.desired_goal[own]
        return state._replace(desired_goal=self._goals.copy())

    def state_dict(self) -> StateDict | None:
        state = super().state_dict()
        return state and state | {"trails": [asdict(trail) for trail in self._trails.values()]}

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self._trails = {env: Trail(**trail) for env, trail in enumerate(state["trails"])}


@dataclass
class Onwards(Explorer):
    """Where `wandering()` [N] holds, take random actions and hold each for a while (Dabney et al. 2021).

    Actions that are drawn anew at each step mostly cancel out.
    """

    wandering: Callable[[], Array]
    held: Array | None = None
    saved = ("held",)

    def perturb(self, action: Array, context: Context) -> Array:
        fresh = context.random.uniform(-1, 1, action.shape)
        turning = context.random.random((len(action), 1)) < TURNING
        self.held = fresh if self.held is None else np.where(turning, fresh, self.held)
        return np.where(self.wandering()[:, None], self.held, action)


@dataclass
class Roaming(Explorer):
    """Replaces `Onwards` where there are waypoints. It heads in a random direction and holds it for a while.

    A legged robot gets nowhere with random actions, but its policy can walk on into places it has not seen.
    """

    envs: WithFrontierGoals
    heading: Array | None = None
    saved = ("heading",)

    def pursue(self, aim: Aim, context: Context) -> Aim:
        _, achieved, goal = aim.state
        fresh = context.random.standard_normal(achieved.shape)
        fresh /= np.linalg.norm(fresh, axis=1, keepdims=True)
        turning = context.random.random((len(goal), 1)) < ROAMING_TURNING
        self.heading = fresh if self.heading is None else np.where(turning, fresh, self.heading)
        ahead = achieved + ROAMING_RADII * self.envs.frontier.radius * self.heading
        return aim.towards(np.where(self.envs.wandering()[:, None], ahead, goal))
