"""What a thousand or so steps of play show of a task."""

from dataclasses import dataclass

import numpy as np

from herl.core.notice import Notice
from herl.core.types import VectorEnv
from herl.envs import Description
from herl.recipe.effector import Effector, Search
from herl.recipe.motion import find_motion
from herl.recipe.play import Controller, Episode, Play, play_episode, wander
from herl.recipe.servos import guess_servos, holds_still, still
from herl.recipe.shortcuts import Scene, find_details, guess_mirrors, is_mirror
from herl.recipe.statistics import length
from herl.structure import Servos, TaskStructure

ROUND = 8
"""Episodes between two looks at the evidence."""
FEWEST_EPISODES = 48
"""With an object. Fewer starts and goals would not show their centre."""
MOST_ROUNDS = 30
AXES = "xyz"


@dataclass(frozen=True)
class Handling:
    """How an effector moves an object."""

    structure: TaskStructure
    contact: float
    """The distance between them when the object starts to move."""
    speed: float
    """How far an action of length 1 moves the effector in a step. Servos count from holding still."""
    needs_lifting: bool
    false_mirrors: tuple[str, ...] = ()
    """Those that the starts and goals suggested, and held-out transitions refuted."""
    has_only_high_goals: bool = False


@dataclass(frozen=True)
class Measurements:
    """Lengths are in the goal's own units."""

    steps: int
    tolerance: float
    """The task's own, or else a quarter of the distance."""
    distance: float
    """From the start to the goal, on average."""
    gap: float
    """From a typical goal to the nearest place that play reached."""
    pace: float
    """How far the achieved goal moves in one of its longer steps."""
    noise: float
    reward_unit: float
    """The most by which a step at a goal pays more than one at its start."""
    is_object: bool
    handling: Handling | None = None
    """None if no effector was found."""


class Player:
    """Plays episodes on consecutive seeds, and keeps them."""

    def __init__(self, env: VectorEnv, seed: int) -> None:
        self.env, self.seed = env, seed
        self.episodes: list[Episode] = []
        self._notice = Notice(f"Playing {env.spec.id} to choose its recipe. recipe=plain skips this.")

    def play(self, count: int, controller: Controller = wander) -> Play:
        for _ in range(count):
            self._notice.print_if_due()
            self.episodes.append(play_episode(self.env, self.seed + len(self.episodes), controller))
        return Play(self.episodes)


def measure(
    env: VectorEnv, description: Description, most_steps: float = np.inf, seed: int = 0
) -> Measurements:
    """Play in a vector of one environment until the evidence is clear. A known effector is trusted."""
    player = Player(env, seed)
    play = player.play(ROUND)
    tolerance = description.tolerance or _distance(play) / 4
    is_point = env.spec.goal_size <= min(len(AXES), env.spec.observation_size)
    scene = push_the_object(player, description, tolerance, most_steps) if is_point else None
    handling = _handling(scene, player, description.structure) if scene else None
    play = Play(player.episodes)
    motion = find_motion(play, tolerance, description.goal_noise)
    return Measurements(
        steps=len(play),
        tolerance=tolerance,
        distance=_distance(play),
        gap=_gap(play),
        pace=float(np.quantile(length(play.change.achieved_goal), 0.9)),
        noise=motion.noise,
        reward_unit=_reward_unit(play, description),
        is_object=motion.is_object,
        handling=handling,
    )


def push_the_object(
    player: Player, description: Description, tolerance: float, most_steps: float = np.inf
) -> Scene | None:
    """Random play seldom touches an object, so half of each round steers the best guess so far at it."""
    play, known = player.play(ROUND - len(player.episodes)), description.structure
    given = Effector(known.effector, known.effector_offset) if known.effector else None
    for rounds in range(MOST_ROUNDS):
        motion = find_motion(play, tolerance, description.goal_noise)
        if not motion.is_object or len(play) >= most_steps or not motion.resting.any():
            break
        search = Search(play, motion, tolerance)
        has_evidence = len(player.episodes) >= FEWEST_EPISODES and search.has_enough_onsets
        if has_evidence and (effector := given or search.confirmed_guess()):
            return Scene(play, motion, effector, tolerance)
        if given or motion.onset.any():
            guess = given or search.guess(np.ones(len(play), bool))
        else:
            # Random play has not come near the object, so each candidate gets its turn.
            guess = candidates[rounds % len(candidates)] if (candidates := search.candidates()) else None
        player.play(ROUND // 2)
        play = player.play(ROUND // 2, search.steer(guess) if guess else wander)
    return None


def _handling(scene: Scene, player: Player, known: TaskStructure) -> Handling:
    play, effector, structure, false = scene.play, scene.effector, known, []
    if known == TaskStructure(known.effector):
        guesses = {AXES[axis]: each for axis, each in guess_mirrors(scene).items()}
        false = [name for name, each in guesses.items() if not is_mirror(scene, each)]
        mirrors = {name: each for name, each in guesses.items() if name not in false}
        details, servos = find_details(scene), _find_servos(player)
        structure = TaskStructure(
            effector.indices, mirrors, details, servos=servos, effector_offset=effector.offset
        )
    rows = play.is_random & ~scene.motion.moving
    push = play.action - still(structure.servos, play.before) if structure.servos else play.action
    speed = length(effector.step(play.change.observation)[rows]).mean() / length(push[rows]).mean()
    contact = np.median(length(effector.gap(play.after)[scene.motion.onset]))
    return Handling(
        structure, float(contact), float(speed), scene.needs_lifting, tuple(false), scene.has_only_high_goals
    )


def _find_servos(player: Player) -> Servos | None:
    if not (servos := guess_servos(Play(player.episodes))):
        return None
    targets = np.random.default_rng(0).choice([-0.25, 0.25], (5, len(servos.joints)))
    for target in targets:
        player.play(1, lambda state, noise: target)  # noqa: B023
    return servos if holds_still(servos, player.episodes[-len(targets) :]) else None


def _distance(play: Play) -> float:
    return float(length(play.first.desired_goal - play.first.achieved_goal).mean())


def _gap(play: Play) -> float:
    reached = play.after.achieved_goal
    return float(np.median([length(reached - goal).min() for goal in play.first.desired_goal]))


def _reward_unit(play: Play, description: Description) -> float:
    (_, starts, goals), task, columns = play.first, description.task, description.columns
    assert task
    blank = {name: np.zeros((len(goals), *shape), dtype) for name, (_, shape, dtype) in columns.items()}
    return float((task.reward(goals, goals, blank) - task.reward(starts, goals, blank)).max())
