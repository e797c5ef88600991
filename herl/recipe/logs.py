"""What recorded episodes show of a task, in place of play."""

from collections.abc import Sequence

import numpy as np

from herl.core.types import Episode, State
from herl.envs import Description
from herl.recipe import play
from herl.recipe.choices import Choice, as_config, effector_place
from herl.recipe.effector import Search
from herl.recipe.measuring import AXES
from herl.recipe.motion import find_motion
from herl.structure import TaskStructure

ROUGH = 0.25
"""The mean squared change between two actions from which a critic can tell what each one does."""
PIECE_STEPS, MOST_PIECES = 50, 200


def for_smooth_actions(episodes: Sequence[Episode]) -> list[Choice]:
    """Such logs try few actions in each state, so an actor that climbs the critic would climb its errors."""
    changes = np.concatenate([np.diff(each.action, axis=0) for each in episodes])
    roughness = float(np.square(changes).mean()) if len(changes) else ROUGH
    weight = round((ROUGH / max(roughness, ROUGH / 10)) ** 2)
    reason = f"the recorded actions are smooth, with a mean squared change of {roughness:.2g}"
    return [Choice(reason, {"agent.bc_weight": float(weight)})] if weight > 1 else []


def for_an_object(episodes: Sequence[Episode], description: Description) -> list[Choice]:
    """The effector, if the logs show an object and what moves it."""
    spec, tolerance = description.spec, description.tolerance
    is_point = description.goals_are_points and spec.goal_size <= min(len(AXES), spec.observation_size)
    if not (is_point and tolerance) or spec.has_images or description.structure != TaskStructure():
        return []
    pieces = _pieces(episodes)
    motion = find_motion(pieces, tolerance, description.goal_noise)
    # Not `motion.is_object`: an object that a skilled hand carries follows the actions, as an agent does.
    if motion.resting.mean() < 0.1:
        return []
    effector = Search(pieces, motion, tolerance).confirmed_guess()
    if not effector:
        return []
    structure = TaskStructure(effector.indices, effector_offset=effector.offset)
    settings = {"task.structure": as_config(structure), "inputs.effector_gap": True}
    return [Choice(effector_place(structure), settings)]


def _pieces(episodes: Sequence[Episode]) -> play.Play:
    """Only an episode's first contact is evidence, and a long recording holds many."""
    starts = [(each, first) for each in episodes for first in range(0, len(each.action), PIECE_STEPS)]
    pieces = []
    for episode, first in starts[:: 1 + len(starts) // MOST_PIECES]:
        steps = slice(first, first + PIECE_STEPS)
        states = State(*(part[first : steps.stop + 1].astype(float) for part in episode.states))
        pieces.append(play.Episode(states, episode.action[steps], episode.reward[steps]))
    return play.Play(pieces)
