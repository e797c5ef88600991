"""Fitting the script to a measured effector: how to steer it, and which action works a gripper."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from herl.core import Array, State, VectorEnv
from herl.envs.inspection.playing import Play, play_episode
from herl.envs.inspection.statistics import length, spread
from herl.recipe.effector import Scene, Search
from herl.recipe.script import steered_script
from herl.structure import Steering, TaskStructure, as_tuples

TRIALS = 12


def play_script(env: VectorEnv, script: Callable[[State], Array], count: int = TRIALS) -> list[Play]:
    def act(state: State, _: Array) -> Array:
        return script(State(*(part[None] for part in state)))[0]

    steps = np.zeros((env.spec.max_episode_steps, env.spec.action_size))
    return [play_episode(env, seed, steps, act) for seed in range(count)]


def score(episodes: list[Play], size: float) -> float:
    """The success on the goals in the air, if there are any. One on the table proves no grasp."""
    rises = [(each.first.desired_goal - each.first.achieved_goal)[0, 2:].sum() for each in episodes]
    tests = [each for each, rise in zip(episodes, rises, strict=True) if rise > size]
    return float(np.mean([each.success[-1] for each in tests or episodes]))


def find_steering(env: VectorEnv, scene: Scene, contact: float) -> tuple[Steering | None, list[Play]]:
    """The first steering with which the script solves over half of its episodes, and those episodes."""
    effector, size = scene.effector, min(contact, 1.25 * scene.motion.tolerance)
    if scene.motion.plane != [0, 1]:
        return None, []

    def play(steering: Steering, count: int = TRIALS) -> list[Play]:
        structure = TaskStructure(effector.indices, effector_offset=effector.offset, steering=steering)
        return play_script(env, partial(steered_script, structure), count)

    by_action, holding, moving = Search(scene.motion).drive(effector)
    steering = Steering(as_tuples(holding), as_tuples(moving), size, contact - size / 2)
    for gripper in _grippers(env, scene, length(by_action)) if scene.needs_lifting else [{}]:
        steering = replace(steering, **gripper)
        if gripper:
            # The script waits for a width that never comes, and so shows where the object stops the fingers.
            stop = np.median([each.after.observation[-1, steering.finger] for each in play(steering, 3)])
            closed, _, opened = steering.widths
            steering = replace(steering, widths=(closed, float(0.9 * stop + 0.1 * opened), opened))
        if score(episodes := play(steering), size) > 0.5:
            return steering, episodes
    return None, []


def _grippers(env: VectorEnv, scene: Scene, speeds: Array) -> Iterator[dict[str, Any]]:
    """An action that hardly moves the effector may work a gripper. Either sign may open it."""
    scale = spread(scene.motion.play.after.observation)
    for action in np.eye(len(speeds))[speeds < 0.2 * speeds.max()]:
        plays = (play_episode(env, 0, np.tile(each, (15, 1))) for each in (-action, action))
        ends = [each.after.observation[-1] for each in plays]
        moves = np.abs(ends[1] - ends[0]) / scale * scene.motion.is_robot
        for sign in (1, -1) if moves.any() else ():
            closed, opened = (float(each[moves.argmax()]) for each in ends[::sign])
            widths, opening = (closed, 2 * closed - opened, opened), tuple((sign * action).tolist())
            yield {"opening": opening, "finger": int(moves.argmax()), "widths": widths}
