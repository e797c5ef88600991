"""Playing a task for a thousand steps or so, and measuring what the rules need to know."""

from dataclasses import dataclass, replace

import numpy as np

from herl.core import Array, Notice, State, VectorEnv
from herl.envs import Description
from herl.envs.inspection.playing import Controller, Play, play_episode
from herl.envs.inspection.statistics import length
from herl.errors import UserCodeError
from herl.recipe.arm import try_arm
from herl.recipe.effector import Effector, Motion, Scene, Search
from herl.recipe.steering import find_steering
from herl.structure import Body, Servos, TaskStructure, as_tuples

ROUND = 8
"""The episodes between two looks at the evidence."""
FEWEST_EPISODES = 48
"""The least for a task with an object. With fewer, the model of the effector's steps is rough."""
MOST_ROUNDS = 30
CORRELATION = 0.8
"""The correlation between consecutive random actions. Uncorrelated ones would only tremble on the spot."""
HOLDS = 10
"""The constant actions that show whether actions are joint targets."""
MOST_AXES = 3
"""A goal with more numbers is no point."""


@dataclass(frozen=True)
class Handling:
    """How an effector moves an object."""

    contact: float
    """The distance between the two when the object starts to move."""
    speed: float
    """How far an action of length 1 moves the effector in a step. Joint targets count from holding still."""
    needs_lifting: bool
    """Whether many goals lie off the plane in which pushes move the object."""
    has_only_high_goals: bool


@dataclass(frozen=True)
class Measurements:
    """All that the rules learn from play. Lengths are in the goal's own units."""

    steps: int
    tolerance: float
    """The task's own, or else a quarter of the distance."""
    distance: float
    """The mean distance from the start to the goal."""
    gap: float
    """The distance from a typical goal to the nearest place that play reached."""
    pace: float
    """How far the achieved goal moves in one of its longer steps."""
    reward_unit: float
    """The most by which a step at a goal pays more than one at its start."""
    scripted: tuple[bool, ...]
    """If a script can help, whether each of its episodes ended at the goal."""
    is_object: bool
    has_angles: bool
    structure: TaskStructure
    """The one that was given, or else what play showed."""
    handling: Handling | None
    """None if no effector was found."""
    why_no_arm: str
    """If there is a MuJoCo model in which no arm was found, the condition that it fails."""


class Trials:
    """Plays short episodes of correlated noise on consecutive seeds, and keeps them."""

    def __init__(self, env: VectorEnv, seed: int) -> None:
        self.env, self.seed, self.episodes = env, seed, list[Play]()
        self.axes = slice(None)
        """The numbers of the goal that `play` returns."""
        self._notice = Notice(f"Playing {env.spec.id} to choose its recipe. recipe=plain skips this.")

    def play(self, count: int, controller: Controller | None = None, steps: int = 0) -> Play:
        """Add `count` episodes, and return all so far. A controller gets noise with a deviation of 1."""
        # In longer episodes, random play would only wander further from the object.
        steps = steps or min(max(20, int(0.4 * self.env.spec.max_episode_steps)), 80)
        for _ in range(count):
            self._notice.print_if_due()
            seed = self.seed + len(self.episodes)
            noise = np.random.default_rng(seed).standard_normal((steps + 1, self.env.spec.action_size))
            for step in range(steps):
                noise[step + 1] = CORRELATION * noise[step] + (1 - CORRELATION**2) ** 0.5 * noise[step + 1]
            actions = noise[1:] if controller else np.clip(0.7 * noise[1:], -1, 1)
            self.episodes.append(play_episode(self.env, seed, actions, controller))
        play = Play.join(self.episodes)
        return replace(play, before=self._along_axes(play.before), after=self._along_axes(play.after))

    def _along_axes(self, state: State) -> State:
        return State(state.observation, state.achieved_goal[:, self.axes], state.desired_goal[:, self.axes])


def measure(
    env: VectorEnv, description: Description, most_steps: float = np.inf, may_steer: bool = True
) -> Measurements:
    """Play in a vector of one environment until the evidence is clear. A given structure is trusted.

    With `may_steer`, the script is tried: with an arm's kinematics, or else with the effector that is found.
    """
    trials, structure = Trials(env, seed=0), replace(description.structure, arm=None)
    handling, scripted = None, list[Play]()
    found = try_arm(env, description) if may_steer else ""
    if isinstance(found, tuple):
        structure, scripted = found
        trials.episodes += scripted
    is_small = env.spec.goal_size <= min(MOST_AXES, env.spec.observation_size)
    first, tolerance = trials.play(0 if scripted else ROUND).first, description.tolerance
    angles = _find_angles(description, first.desired_goal) if is_small else []
    if is_pose := angles == [2] and len(structure.effector) in (0, 2):
        # An effector pushes the position, and the task's tolerance mixes that with the angle.
        trials.axes, tolerance = slice(2), None
    tolerance = tolerance or _distance(trials.play(0)) / 4
    may_push = not scripted and is_small and (is_pose or structure.effector or not angles)
    if may_push and (scene := push_the_object(trials, description, tolerance, most_steps)):
        structure, handling = _read_scene(scene, trials, description, structure)
        if is_pose and not is_complete(description.structure):
            structure = _with_body(structure, trials, scene)
        elif may_steer and not is_complete(description.structure):
            steering, scripted = find_steering(env, scene, handling.contact)
            structure = replace(structure, steering=steering)
    play, arm, (_, starts, goals) = trials.play(0), structure.arm, Play.join(trials.episodes).first
    _, _, aims = play.first
    if env.spec.observation_size and len(play) < most_steps and not (handling or is_complete(structure)):
        structure = replace(structure, servos=_find_servos(trials))
    return Measurements(
        steps=sum(map(len, trials.episodes)),
        tolerance=tolerance,
        distance=_distance(play),
        gap=float(np.median([length(play.after.achieved_goal - goal).min() for goal in aims])),
        pace=float(np.quantile(length(play.change.achieved_goal), 0.9)),
        reward_unit=float((_reward(description, goals, goals) - _reward(description, starts, goals)).max()),
        scripted=tuple(bool(each.success[-1]) for each in scripted),
        is_object=arm.has_object if arm else Motion(play, tolerance, description.goal_noise).is_object,
        has_angles=bool(angles),
        structure=structure,
        handling=handling,
        why_no_arm=found if isinstance(found, str) else "",
    )


def _reward(description: Description, achieved: Array, goals: Array) -> Array:
    columns = description.columns.items()
    blank = {name: np.zeros((len(goals), *shape), dtype) for name, (_, shape, dtype) in columns}
    assert description.task
    return description.task.reward(achieved, goals, blank)


def _find_angles(description: Description, goals: Array) -> list[int]:
    """The numbers of the goal in which half a turn loses reward, and a full turn does not."""
    turns = np.multiply.outer([0, np.pi, 2 * np.pi], np.eye(goals.shape[1]))
    try:
        none, half, full = np.apply_along_axis(lambda at: _reward(description, goals + at, goals), 2, turns)
    except UserCodeError:  # Such goals may lie outside the task's world.
        return []
    return np.flatnonzero((np.abs(none - full) < 1e-3 * (none - half)).all(1)).tolist()


def _with_body(structure: TaskStructure, trials: Trials, scene: Scene) -> TaskStructure:
    """If the first two actions move the effector along x and y, the policy can work in the body's frame."""
    observation, pose, _ = Play.join(trials.episodes).after
    steps, _, _ = Search(scene.motion).drive(scene.effector)
    is_along_axes = np.abs(steps[:2] - steps[0, 0] * np.eye(2)).max() < 0.25 * steps[0, 0]
    headings = np.flatnonzero(np.cos(observation - pose[:, 2:]).mean(0) > 0.99).tolist()
    if not (headings and is_along_axes) or trials.env.spec.has_training_only:
        return replace(structure, body=Body())
    # The observation is in the world's frame, so it then matters only for such things as walls.
    return replace(structure, body=Body((headings[0],)), details=tuple(range(observation.shape[1])))


def push_the_object(
    trials: Trials, description: Description, tolerance: float, most_steps: float = np.inf
) -> Scene | None:
    """Play until an effector is confirmed. Half of each round steers the best guess so far at the object."""
    play, known = trials.play(ROUND - len(trials.episodes)), description.structure
    given = Effector(known.effector, known.effector_offset) if known.effector else None
    for rounds in range(MOST_ROUNDS):
        motion = Motion(play, tolerance, description.goal_noise)
        if not motion.is_object or len(play) >= most_steps or not motion.resting.any():
            break
        search = Search(motion)
        has_evidence = len(trials.episodes) >= FEWEST_EPISODES and search.has_enough_onsets
        if has_evidence and (effector := given or search.confirmed_guess()):
            return Scene(motion, effector)
        if given or motion.onset.any():
            guess = given or search.guess()
        else:
            # Random play has not come near the object, so each candidate gets its turn.
            guess = candidates[rounds % len(candidates)] if (candidates := search.candidates()) else None
        trials.play(ROUND // 2)
        play = trials.play(ROUND // 2, search.steer(guess) if guess else None)
    return None


def is_complete(structure: TaskStructure) -> bool:
    """Whether a given structure names more than an effector, in which case nothing is added to it."""
    return structure != TaskStructure(structure.effector)


def _read_scene(
    scene: Scene, trials: Trials, description: Description, structure: TaskStructure
) -> tuple[TaskStructure, Handling]:
    (motion, effector), play = scene, scene.motion.play
    if not is_complete(description.structure):
        servos = _find_servos(trials)
        structure = TaskStructure(effector.indices, effector_offset=effector.offset, servos=servos)
    rows, servos = ~play.is_steered & ~motion.moving, structure.servos
    push = play.action - servos.holding(play.before.observation) if servos else play.action
    return structure, Handling(
        contact=float(np.median(length(effector.gap(play.after)[motion.onset]))),
        speed=float(length(effector.step(play.change.observation)[rows]).mean() / length(push[rows]).mean()),
        needs_lifting=scene.needs_lifting,
        has_only_high_goals=scene.share_of_goals_above(2 * motion.tolerance) > 0.9,
    )


def _find_servos(trials: Trials) -> Servos | None:
    """Actions are joint targets if the robot comes to rest under constant ones, and each sets one entry.

    Only the rest counts, because torque limits and friction make the way there anything but linear.
    """
    spec, levels = trials.env.spec, np.linspace(-0.4, 0.4, HOLDS)[:, None, None]
    actions = np.random.default_rng(0).permuted(levels.repeat(spec.action_size, 1), axis=0)
    for action in actions[..., 0]:
        trials.play(1, lambda state, noise: action, steps=min(spec.max_episode_steps, 80))  # noqa: B023
    paths = [np.hstack(each.states[:2]) for each in trials.episodes[-HOLDS:]]
    ends, earlier = (np.array([[path[int(at * (len(path) - 1))]] for path in paths]) for at in (1, 0.75))
    # Lines [A, O + G] through medians (Theil 1950), which pass over postures that something blocks.
    one, other = np.triu_indices(HOLDS, 1)
    slopes = np.median((ends[one] - ends[other]) / (actions[one] - actions[other]), axis=0)
    middles = np.median(ends - slopes * actions, axis=0)
    errors = (np.quantile(abs(each - ends), 0.75, axis=0) for each in (middles + slopes * actions, earlier))
    # This leaves out entries that end near where they always do, such as speeds.
    floor = 1e-3 * np.ptp(np.vstack(paths), axis=0) + 1e-9
    misses, drifts = ((each + floor) / (abs(slopes) + 1e-12) for each in errors)
    joints, rows = misses[:, : spec.observation_size].argmin(1).tolist(), range(spec.action_size)
    # Under a commanded velocity, the position follows the action too, but it is still moving at the end.
    is_at_rest = (drifts[misses < 0.03] < 0.02).all()
    if misses[rows, joints].max() > 0.03 or len(set(joints)) < len(rows) or not is_at_rest:
        return None
    low, high = as_tuples(np.array([middles - slopes, middles + slopes])[:, rows, joints])
    return Servos(tuple(joints), low, high)


def _distance(play: Play) -> float:
    return float(length(play.first.desired_goal - play.first.achieved_goal).mean())
