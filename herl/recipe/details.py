"""Finding the inputs that a pushing task can do without.

An input is a detail only if a model of the dynamics predicts held-out transitions as well without it.
"""

from functools import cached_property

import numpy as np

from herl.core.types import Array
from herl.envs.inspection.statistics import correlation, cross_error, fit_kernel, length, ranks, spread, unit
from herl.recipe.effector import Effector, Motion


class Scene:
    """Play in which an effector has pushed an object.

    Attributes:
        copies: [G, O] bool: the entry of the observation repeats this coordinate of the achieved goal.
        is_attitude: [O] bool: the entry is constant but for noise, or it changes only with the object
            without being its position. Examples are the object's angle, spin and speed.
    """

    def __init__(self, motion: Motion, effector: Effector) -> None:
        self.play, self.motion, self.effector = motion.play, motion, effector
        (observation, achieved, _), change = self.play.after, self.play.change.observation
        error = np.abs(observation[:, None] - achieved[..., None]).mean(0)
        self.copies = (error < 1e-3 * motion.tolerance + 1.5 * motion.noise) & ~motion.is_robot
        is_constant = observation.std(0) <= change.std(0)
        follows_object = change[motion.moving].std(0) > 2 * change[motion.resting].std(0)
        self.is_attitude = (is_constant | follows_object) & ~motion.is_robot & ~self.copies.any(0)
        self.needs_lifting = self.share_of_goals_above(motion.tolerance) > 0.15

    def share_of_goals_above(self, height: float) -> float:
        """The share of the goals that lie this far off the plane in which pushes move the object."""
        way = self.play.first.desired_goal - self.play.first.achieved_goal
        heights = length(np.delete(way, self.motion.plane, axis=1))
        return float(np.mean(heights > height + 3 * self.motion.noise))

    def find_details(self, keep_places: bool = False) -> tuple[int, ...]:
        """The entries that hardly affect the dynamics: constants, and perhaps attitudes and absolute places.

        A number that differs between episodes but not within one, such as an obstacle's place, is no detail.
        Nor is a place, if `keep_places` says that rewards or crashes depend on it.
        """
        play, plane, is_copy = self.play, self.motion.plane, self.copies.any(0)
        links = np.abs(correlation(play.after.observation, play.change.achieved_goal[:, plane]))
        is_object_velocity = np.isin(np.arange(len(links)), links.argmax(0)) & (links.max(1) > 0.6)
        is_detail = self.is_attitude & ~is_object_velocity & (not self._attitude_matters)
        is_detail[is_copy] = not self.needs_lifting
        with_places = is_detail.copy()
        with_places[[entry for axis in plane for entry in self._positions(axis)]] = True
        if not keep_places and (self._errors(~with_places) < 1.25 * self._errors(~is_detail) + 0.1).all():
            return tuple(np.flatnonzero(with_places).tolist())
        return tuple(np.flatnonzero(is_detail & ~is_copy).tolist())

    @cached_property
    def _attitude_matters(self) -> bool:
        """Whether the object starts in different attitudes, or its attitude predicts where it is touched."""
        play, motion, starts = self.play, self.motion, self.play.first.observation.std(0)
        noise = play.change.observation[motion.resting].std(0)
        if (self.is_attitude & (starts > 3 * noise + 0.05 * spread(play.after.observation))).any():
            return True
        # In its longer steps, the object is being pushed and not just sliding on.
        steps = length(play.change.achieved_goal)
        rows = motion.moving & (steps >= np.median(steps[motion.moving]))
        gap, pushed = self.effector.gap(play.after)[rows], play.change.achieved_goal[rows]
        # One model predicts how far the object extends in a direction, the other where a push has met it.
        models = [(unit(gap), length(gap)[:, None]), (unit(pushed), gap[:, motion.plane])]

        def errors(*entry: Array) -> Array:
            return np.array([cross_error(np.c_[x, *entry], y, motion.held_out[rows]) for x, y in models])

        # Ranks are used because an angle may wrap around.
        blind, attitudes = errors(), ranks(play.after.observation[rows])[:, self.is_attitude].T
        return any((errors(each) / blind).mean() < 0.7 for each in attitudes if blind.all())

    def _positions(self, axis: int) -> list[int]:
        """The entries that hold this coordinate of the object or of the effector."""
        effector = [] if self.effector.offset else [self.effector.indices[axis]]
        return [*np.flatnonzero(self.copies[axis]).tolist(), *effector]

    def _errors(self, kept: Array) -> Array:
        """How badly a model of the `kept` [O] entries predicts the steps of the robot's positions.

        Returns the mean errors on held-out transitions in which the object rests, in standard deviations.
        """
        play, motion, position = self.play, self.motion, self.effector.position
        # What is neither a position nor a velocity, such as the rattle of a locked finger, is left out.
        is_slow = play.after.observation.std(0) > 1.5 * play.change.observation.std(0)
        entries = play.before.observation[:, kept & motion.is_robot & (is_slow | motion.is_velocity)]
        steps = play.change.observation[:, motion.is_robot & is_slow & ~motion.is_velocity]
        inputs = np.hstack([entries, self.effector.gap(play.before), play.action])
        outputs = np.hstack([steps, position(play.after) - position(play.before)])
        known, tested = ~motion.moving & ~motion.held_out, ~motion.moving & motion.held_out
        misses = fit_kernel(inputs[known], outputs[known])(inputs[tested]) - outputs[tested]
        return np.asarray(np.abs(misses).mean(0) / spread(outputs[~motion.moving]))
