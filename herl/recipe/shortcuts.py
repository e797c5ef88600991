"""Finding the inputs that a pushing task can do without, and its mirror symmetries.

A guess is accepted only if a model of the dynamics predicts held-out transitions as well with it as without.
"""

from functools import cached_property

import numpy as np

from herl.core.types import Array, GoalTask, State
from herl.envs.inspection.statistics import correlation, cross_error, fit_kernel, length, ranks, spread, unit
from herl.recipe.effector import Effector, Motion
from herl.structure import Reflection, Symmetry

LEAST_LINK = 0.35
"""Two quantities that correlate less than this are taken to be unrelated."""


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
        if not keep_places and _is_no_worse(self._errors(~with_places), self._errors(~is_detail)):
            return tuple(np.flatnonzero(with_places).tolist())
        return tuple(np.flatnonzero(is_detail & ~is_copy).tolist())

    def guess_mirrors(self) -> dict[int, Symmetry]:
        """A mirror for each coordinate of the plane in which starts and goals lie evenly about a centre."""
        play, is_robot, first = self.play, self.motion.is_robot, self.play.first
        if not (is_robot | self.is_attitude | self.copies.any(0)).all() or self._attitude_matters:
            # Play cannot show where a mirror puts an obstacle that stands still, or how it turns a shape.
            return {}
        parities, is_linked = self._parities()
        # A mirror may reverse a joint that is linked to nothing, such as a wrist's roll, and no test would
        # tell. Only a joint that keeps to one side of its start, as a gripper does, cannot be reversed.
        is_joint = is_robot & (play.after.observation.std(0) > 1.3 * play.change.observation.std(0))
        unlinked = np.flatnonzero(is_joint & ~is_linked[: len(is_robot)]).tolist()
        if any(self._lies_on_both_sides(entry, self._centre(entry)) for entry in unlinked):
            return {}
        (entries, actions), mirrors = np.split(parities, [len(is_robot)]), {}
        slack = 0.1 * self.motion.tolerance
        for axis in self.motion.plane:
            places = [first.desired_goal[:, axis], first.achieved_goal[:, axis]]
            centres = 0.0, float(self.effector.position(first)[:, axis].mean()), float(np.mean(places))
            if fitting := [at for at in centres if all(_is_centre(at, each, slack) for each in places)]:
                about = [
                    (entry, fitting[0] if entry in self._positions(axis) else self._centre(entry))
                    for entry in np.flatnonzero(entries[:, axis]).tolist()
                ]
                about = [(entry, at) for entry, at in about if self._lies_on_both_sides(entry, at)]
                mirrors[axis] = Symmetry(
                    Reflection.of(len(entries), about=about),
                    Reflection.of(entries.shape[1], about=[(axis, fitting[0])]),
                    Reflection.of(len(actions), np.flatnonzero(actions[:, axis]).tolist()),
                )
        return mirrors

    def is_mirror(self, symmetry: Symmetry) -> bool:
        """Whether a model of the real transitions predicts mirrored ones just as well."""
        every = np.ones_like(self.is_attitude)
        return _is_no_worse(self._errors(every, symmetry), self._errors(every))

    def keeps_rewards(self, symmetry: Symmetry, task: GoalTask) -> bool:
        """Whether goals near the object get the same rewards as their mirror images."""
        achieved, extras = self.play.after.achieved_goal, self.play.extras
        goal = np.random.default_rng(0).normal(achieved, self.motion.tolerance)
        real = task.reward(achieved, goal, extras)
        mirrored = task.reward(symmetry.goal(achieved), symmetry.goal(goal), extras)
        return bool((np.abs(mirrored - real) > 0.01 * np.ptp(real)).mean() < 0.01)

    def is_even(self, events: Array, axis: int, symmetry: Symmetry) -> bool:
        """Whether the steps that are marked in `events` [N] lie evenly on both sides of a mirror."""
        if not events.any():
            return True
        # The events of one episode are not independent, so only its first counts.
        _, firsts = np.unique(np.cumsum(self.play.number == 1)[events], return_index=True)
        state, centre = self.play[events][firsts].after, symmetry.goal.offset[axis] / 2
        places = state.achieved_goal, self.effector.position(state)
        return all(_is_centre(centre, each[:, axis], 0.1 * self.motion.tolerance) for each in places)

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

    def _errors(self, kept: Array, symmetry: Symmetry | None = None) -> Array:
        """How badly models of the `kept` [O] entries predict held-out transitions, or their mirror images.

        Returns mean errors in standard deviations: of the step of each of the robot's positions, and then of
        each coordinate of the object while it is pushed.
        """
        play, moving, held_out, errors = self.play, self.motion.moving, self.motion.held_out, []
        real = tested = self._regressions(kept, play.before, play.action, play.after)
        if symmetry:
            before, after = (
                State(symmetry.observation(state.observation), *map(symmetry.goal, state[1:]))
                for state in (play.before, play.after)
            )
            tested = self._regressions(kept, before, symmetry.action(play.action), after)
        for rows, (inputs, outputs), (asked, answers) in zip((~moving, moving), real, tested, strict=True):
            model = fit_kernel(inputs[rows & ~held_out], outputs[rows & ~held_out])
            error = np.abs(model(asked[rows & held_out]) - answers[rows & held_out]).mean(0)
            errors.append(error / spread(outputs[rows]))
        return np.concatenate(errors)

    def _regressions(
        self, kept: Array, before: State, action: Array, after: State
    ) -> list[tuple[Array, Array]]:
        """The inputs and outputs of a model of the robot, and those of a model of the object."""
        play, motion = self.play, self.motion
        gap, step = self.effector.gap(before), self.effector.position(after) - self.effector.position(before)
        # What is neither a position nor a velocity, such as the rattle of a locked finger, is left out.
        is_slow = play.after.observation.std(0) > 1.5 * play.change.observation.std(0)
        entries = before.observation[:, kept & motion.is_robot & (is_slow | motion.is_velocity)]
        steps = (after.observation - before.observation)[:, motion.is_robot & is_slow & ~motion.is_velocity]
        pushed = (after.achieved_goal - before.achieved_goal)[:, motion.plane]
        robot = np.hstack([entries, gap, action]), np.hstack([steps, step])
        return [robot, (np.hstack([gap, step]), pushed)]

    def _lies_on_both_sides(self, entry: int, centre: float) -> bool:
        values = self.play.after.observation[:, entry] - centre
        return bool(abs(values.sum()) < 0.8 * np.abs(values).sum())

    def _centre(self, entry: int) -> float:
        starts = self.play.first.observation[:, entry]
        slack = 0.1 * self.play.after.observation[:, entry].std()
        return 0.0 if _is_centre(0.0, starts, slack) else float(starts.mean())

    def _parities(self) -> tuple[Array, Array]:
        """Which entries and actions a mirror of each coordinate reverses [O + A, G], and which are known.

        In a symmetric world, what a mirror reverses is uncorrelated with what it keeps. So parities spread
        from the movements of the effector and the object, always along the strongest remaining correlation.
        """
        play, plane, size = self.play, self.motion.plane, len(self.copies)
        pushed, gap = play.change.achieved_goal, self.effector.gap(play.before)
        seeds = [pushed, self.effector.position(play.after) - self.effector.position(play.before)]
        parities = [*np.eye(size, dtype=bool), *np.eye(size, dtype=bool)]
        if len(plane) == 2:
            # A push off its centre turns the object, and either mirror reverses that turn.
            x, y = plane
            seeds.append(gap[:, [x]] * pushed[:, [y]] - gap[:, [y]] * pushed[:, [x]])
            parities.append(np.isin(np.arange(size), plane))
        levels = np.hstack([*seeds, play.after.observation, play.action])
        changes = np.hstack([*seeds, play.change.observation, play.action - play.earlier(play.action)])
        # Levels are not compared with levels, because slow quantities correlate by chance.
        crossed = correlation(levels, changes)
        links = np.abs([correlation(changes, changes), crossed, crossed.T]).max(0)
        known, result = np.arange(len(links)) < len(parities), np.zeros((len(links), size), bool)
        result[known] = parities
        while (open_links := np.where(known[:, None] & ~known, links, 0)).max() > LEAST_LINK:
            source, target = np.unravel_index(open_links.argmax(), links.shape)
            known[target], result[target] = True, result[source]
        result, known = result[len(parities) :], known[len(parities) :]
        # A few tumbles would dominate the links of the object's attitude, so it is compared by rank instead.
        rows, attitude = self.motion.moving, np.flatnonzero(self.is_attitude)
        causes = ranks(np.column_stack([*seeds, length(pushed)])[rows])
        effects = [ranks(each.observation[rows])[:, attitude] for each in (play.after, play.change)]
        links = np.abs([correlation(each, causes) for each in effects]).max(0)
        strongest = np.array([*parities, [False] * size])[links.argmax(1)]
        result[attitude] = strongest & (links > 0.2).any(1, keepdims=True)
        for axis in range(size):
            result[self._positions(axis)] = np.arange(size) == axis
        return result, known


def _is_no_worse(errors: Array, baseline: Array) -> bool:
    return bool((errors < 1.25 * baseline + 0.1).all())


def _is_centre(centre: float, values: Array, slack: float) -> bool:
    return bool(abs(values.mean() - centre) < 3.5 * values.std() / len(values) ** 0.5 + slack)
