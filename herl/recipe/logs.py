"""Choosing settings from recorded episodes, in place of play."""

from collections.abc import Sequence

import numpy as np

from herl.core import Episode, State, Step
from herl.envs import Description
from herl.envs.inspection.playing import Play
from herl.recipe.effector import Motion, Search
from herl.recipe.measuring import MOST_AXES
from herl.recipe.rules import Choice, as_config, effector_place
from herl.structure import TaskStructure

ROUGH = 0.25
"""The mean squared change between two actions above which a critic can tell what each one does."""
PIECE_STEPS, MOST_PIECES = 50, 200


def for_smooth_actions(episodes: Sequence[Episode]) -> list[Choice]:
    """Smooth logs try few actions in each state, so the critic misjudges others. Imitate them more."""
    changes = np.concatenate([np.diff(each.action, axis=0) for each in episodes])
    roughness = float(np.square(changes).mean()) if len(changes) else ROUGH
    weight = round((ROUGH / max(roughness, ROUGH / 10)) ** 2)
    reason = f"the recorded actions are smooth, with a mean squared change of {roughness:.2g}"
    return [Choice(reason, {"agent.bc_weight": float(weight)})] if weight > 1 else []


def for_an_object(episodes: Sequence[Episode], description: Description) -> list[Choice]:
    """Name the effector, if the logs show an object and what moves it."""
    spec, tolerance = description.spec, description.tolerance
    is_point = description.goals_are_points and spec.goal_size <= min(MOST_AXES, spec.observation_size)
    if not (is_point and tolerance) or spec.has_images or description.structure != TaskStructure():
        return []
    # Only an episode's first contact is evidence, and a long recording holds many, so it is cut into pieces.
    starts = [(each, first) for each in episodes for first in range(0, len(each.action), PIECE_STEPS)]
    play = Play.join([_piece(*start) for start in starts[:: 1 + len(starts) // MOST_PIECES]])
    motion = Motion(play, tolerance, description.goal_noise)
    # `motion.is_object` would not do: an object that a skilled hand carries follows the actions too.
    if motion.resting.mean() < 0.1 or not (effector := Search(motion).confirmed_guess()):
        return []
    structure = TaskStructure(effector.indices, effector_offset=effector.offset)
    settings = {"task.structure": as_config(structure), "inputs.effector_gap": True}
    return [Choice(effector_place(structure), settings)]


def _piece(episode: Episode, first: int) -> Play:
    rows = np.arange(first, min(first + PIECE_STEPS, len(episode.action)))
    before, after = (State(*(part[at] for part in episode.states)) for at in (rows, rows + 1))
    never = np.zeros(len(rows), bool)
    step = Step(after, after, episode.reward[rows], terminated=never, truncated=never, success=never)
    return Play.of(before, episode.action[rows], after, rows - first + 1, [step])
