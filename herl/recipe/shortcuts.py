"""Dispensable inputs and mirrors. Each guess must predict held-out transitions as well as no guess does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from herl.core.types import Array, State
from herl.recipe.effector import Effector
from herl.recipe.motion import Motion, robot_entries, velocities
from herl.recipe.play import Play
from herl.recipe.statistics import correlation, cross_error, fit_kernel, length, ranks, spread, unit
from herl.structure import Reflection, Symmetry

LEAST_LINK = 0.35
"""Two quantities that correlate less than this are taken to be unrelated."""


@dataclass(frozen=True)
class Scene:
    """Play in which an effector has pushed an object."""

    play: Play
    motion: Motion
    effector: Effector
    tolerance: float

    @cached_property
    def is_robot(self) -> Array:
        """[O] bool"""
        return robot_entries(self.play, self.motion)

    @cached_property
    def needs_lifting(self) -> bool:
        """Whether many goals lie off the plane in which pushes move the object."""
        return bool((self.heights > self.tolerance + 3 * self.motion.noise).mean() > 0.15)

    @property
    def has_only_high_goals(self) -> bool:
        """Whether hardly a goal lies near enough to that plane to lead the way up."""
        return bool((self.heights > 2 * self.tolerance + 3 * self.motion.noise).mean() > 0.9)

    @cached_property
    def heights(self) -> Array:
        """[episodes] of their goals, over that plane."""
        way = self.play.first.desired_goal - self.play.first.achieved_goal
        return length(np.delete(way, self.motion.plane, axis=1))

    @cached_property
    def copies(self) -> Array:
        """[G, O] bool: the entry repeats this coordinate of the achieved goal."""
        observation, achieved, _ = self.play.after
        error = np.abs(observation[:, None] - achieved[..., None]).mean(0)
        return np.asarray((error < 1e-3 * self.tolerance + 1.5 * self.motion.noise) & ~self.is_robot)

    @cached_property
    def is_passive(self) -> Array:
        """[O] bool: the entry is constant but for noise, or changes only with the object."""
        change, motion = self.play.change.observation, self.motion
        is_constant = self.play.after.observation.std(0) <= change.std(0)
        is_objects = change[motion.moving].std(0) > 2 * change[motion.resting].std(0)
        return np.asarray((is_constant | is_objects | self.copies.any(0)) & ~self.is_robot)

    @cached_property
    def is_attitude(self) -> Array:
        """[O] bool: the entry is passive and not the object's position, such as its angle, spin or speed."""
        return np.asarray(self.is_passive & ~self.copies.any(0))

    @cached_property
    def attitude_matters(self) -> bool:
        """Whether the object starts in different attitudes, or its attitude says where it is touched."""
        play, starts = self.play, self.play.first.observation.std(0)
        noise = play.change.observation[self.motion.resting].std(0)
        if (self.is_attitude & (starts > 3 * noise + 0.05 * spread(play.after.observation))).any():
            return True
        # In its longer steps, the object is being pushed and not just sliding on.
        steps = length(play.change.achieved_goal)
        rows = self.motion.moving & (steps >= np.median(steps[self.motion.moving]))
        gap, pushed = self.effector.gap(play.after)[rows], play.change.achieved_goal[rows]
        # How far the object reaches in a direction, and where a push in a direction must have met it.
        models = [(unit(gap), length(gap)[:, None]), (unit(pushed), gap[:, self.motion.plane])]

        def errors(*entry: Array) -> Array:
            return np.array([cross_error(np.c_[x, *entry], y, play.held_out[rows]) for x, y in models])

        # Ranks, because an angle may wrap around.
        blind, attitudes = errors(), ranks(play.after.observation[rows])[:, self.is_attitude].T
        return any((errors(each) / blind).mean() < 0.7 for each in attitudes if blind.all())

    def positions(self, axis: int) -> list[int]:
        """The entries that hold this coordinate of the object or the effector."""
        effector = [] if self.effector.offset else [self.effector.indices[axis]]
        return [*np.flatnonzero(self.copies[axis]).tolist(), *effector]

    def errors(self, kept: Array, symmetry: Symmetry | None = None) -> Array:
        """How badly a model of the `kept` [O] entries predicts held-out transitions, or their mirror images.

        Returns the mean error, in stds, of the step of each of the robot's positions, and then of each
        coordinate of the object while it is pushed.
        """
        play, fitted = self.play, ~self.play.held_out
        real = self._regression(kept, play.before, play.action, play.after)
        tested = real
        if symmetry:
            before, after = (
                State(symmetry.observation(state[0]), *map(symmetry.goal, state[1:]))
                for state in (play.before, play.after)
            )
            tested = self._regression(kept, before, symmetry.action(play.action), after)
        errors = []
        for rows, (inputs, outputs), (asked, answers) in zip(
            (~self.motion.moving, self.motion.moving), real, tested, strict=True
        ):
            model = fit_kernel(inputs[rows & fitted], outputs[rows & fitted])
            error = np.abs(model(asked[rows & ~fitted]) - answers[rows & ~fitted]).mean(0)
            errors.append(error / spread(outputs[rows]))
        return np.concatenate(errors)

    def _regression(
        self, kept: Array, before: State, action: Array, after: State
    ) -> list[tuple[Array, Array]]:
        gap, step = self.effector.gap(before), self.effector.position(after) - self.effector.position(before)
        # What is neither a position nor a velocity, such as the rattle of a locked finger, is left out.
        is_slow = self.play.after.observation.std(0) > 1.5 * self.play.change.observation.std(0)
        is_velocity = velocities(self.play)
        is_position = is_slow & ~is_velocity
        entries = before.observation[:, kept & self.is_robot & (is_position | is_velocity)]
        steps = (after.observation - before.observation)[:, self.is_robot & is_position]
        return [
            (np.concatenate([entries, gap, action], axis=1), np.concatenate([steps, step], axis=1)),
            (
                np.concatenate([gap, step], axis=1),
                (after.achieved_goal - before.achieved_goal)[:, self.motion.plane],
            ),
        ]


def is_no_worse(errors: Array, baseline: Array) -> bool:
    return bool((errors < 1.25 * baseline + 0.1).all())


def find_details(scene: Scene) -> tuple[int, ...]:
    """Constants, an attitude that does not matter, and the object's place if the robot does not care.

    A number that differs between episodes but not within one, such as an obstacle's place, is no detail.
    """
    play = scene.play
    links = np.abs(correlation(play.after.observation, play.change.achieved_goal[:, scene.motion.plane]))
    is_velocity = np.isin(np.arange(len(links)), links.argmax(0)) & (links.max(1) > 0.6)
    is_detail = scene.is_attitude & ~is_velocity & (not scene.attitude_matters)
    is_detail[scene.copies.any(0)] = not scene.needs_lifting
    placed = is_detail.copy()
    placed[[entry for axis in scene.motion.plane for entry in scene.positions(axis)]] = True
    if is_no_worse(scene.errors(~placed), scene.errors(~is_detail)):
        return tuple(np.flatnonzero(placed).tolist())
    return tuple(np.flatnonzero(is_detail & ~scene.copies.any(0)).tolist())


def guess_mirrors(scene: Scene) -> dict[int, Symmetry]:
    """One for each coordinate of the plane in which starts and goals lie evenly about a centre."""
    if not (scene.is_robot | scene.is_passive).all() or scene.attitude_matters:
        # Play cannot show where a mirror puts an obstacle that stands still, or how it turns a shape.
        return {}
    play, (parities, is_known) = scene.play, _parities(scene)
    # A mirror may reverse a joint that nothing is linked to, such as a wrist's roll, and no test would tell.
    # A gripper that only opens from where it starts cannot be reversed.
    is_joint = scene.is_robot & (play.after.observation.std(0) > 1.3 * play.change.observation.std(0))
    unknown = np.flatnonzero(is_joint & ~is_known[: len(scene.is_robot)]).tolist()
    if any(_lies_on_both_sides(scene, entry, _centre(scene, entry)) for entry in unknown):
        return {}
    first, (entries, actions) = play.first, np.split(parities, [len(scene.is_robot)])
    mirrors = {}
    for axis in scene.motion.plane:
        goals, starts = first.desired_goal[:, axis], first.achieved_goal[:, axis]
        home = float(scene.effector.position(first)[:, axis].mean())
        centres = 0.0, home, float(np.mean([goals, starts]))
        slack = 0.1 * scene.tolerance
        fitting = [each for each in centres if all(_is_centre(each, x, slack) for x in (goals, starts))]
        if fitting:
            about = [
                (entry, fitting[0] if entry in scene.positions(axis) else _centre(scene, entry))
                for entry in np.flatnonzero(entries[:, axis]).tolist()
            ]
            about = [(entry, centre) for entry, centre in about if _lies_on_both_sides(scene, entry, centre)]
            mirrors[axis] = Symmetry(
                Reflection.of(len(entries), about=about),
                Reflection.of(entries.shape[1], about=[(axis, fitting[0])]),
                Reflection.of(len(actions), np.flatnonzero(actions[:, axis]).tolist()),
            )
    return mirrors


def is_mirror(scene: Scene, symmetry: Symmetry) -> bool:
    """Whether mirrored transitions look as possible as real ones."""
    every = np.ones_like(scene.is_robot)
    return is_no_worse(scene.errors(every, symmetry), scene.errors(every))


def _is_centre(centre: float, values: Array, slack: float) -> bool:
    return bool(abs(values.mean() - centre) < 3.5 * values.std() / len(values) ** 0.5 + slack)


def _lies_on_both_sides(scene: Scene, entry: int, centre: float) -> bool:
    values = scene.play.after.observation[:, entry] - centre
    return bool(abs(values.sum()) < 0.8 * np.abs(values).sum())


def _centre(scene: Scene, entry: int) -> float:
    starts = scene.play.first.observation[:, entry]
    slack = 0.1 * scene.play.after.observation[:, entry].std()
    return 0.0 if _is_centre(0.0, starts, slack) else float(starts.mean())


def _parities(scene: Scene) -> tuple[Array, Array]:
    """[O + A, G] bool: a mirror of this coordinate reverses the entry or action. [O + A]: play shows that.

    In a symmetric world, what a mirror reverses is uncorrelated with what it keeps. So parities spread from
    the movements of the effector and the object, always along the strongest correlation that is left.
    """
    play, size = scene.play, scene.play.after.achieved_goal.shape[1]
    pushed, gap = play.change.achieved_goal, scene.effector.gap(play.before)
    seeds = [pushed, scene.effector.position(play.after) - scene.effector.position(play.before)]
    parities = [*np.eye(size, dtype=bool), *np.eye(size, dtype=bool)]
    if len(scene.motion.plane) == 2:
        # A push off its centre turns the object, and either mirror reverses that.
        x, y = scene.motion.plane
        seeds.append(gap[:, [x]] * pushed[:, [y]] - gap[:, [y]] * pushed[:, [x]])
        parities.append(np.isin(np.arange(size), scene.motion.plane))
    levels = np.concatenate([*seeds, play.after.observation, play.action], axis=1)
    changes = np.concatenate(
        [*seeds, play.change.observation, play.action - play.earlier(play.action)], axis=1
    )
    # Two levels are left out, because slow quantities correlate by chance.
    links = np.abs(
        [correlation(changes, changes), correlation(levels, changes), correlation(changes, levels)]
    ).max(0)
    known = np.arange(len(links)) < len(parities)
    result = np.zeros((len(links), size), bool)
    result[known] = parities
    while (open_links := links * known[:, None] * ~known).max() > LEAST_LINK:
        source, target = np.unravel_index(open_links.argmax(), links.shape)
        known[target], result[target] = True, result[source]
    result, known = result[len(parities) :], known[len(parities) :]
    # A few tumbles would decide the links of the object's attitude, so its ranks are held against the seeds.
    rows, attitude = scene.motion.moving, np.flatnonzero(scene.is_attitude)
    causes = ranks(np.column_stack([*seeds, length(pushed)])[rows])
    effects = [ranks(each.observation[rows])[:, attitude] for each in (play.after, play.change)]
    links = np.abs([correlation(each, causes) for each in effects]).max(0)
    result[attitude] = np.array([*parities, [False] * size])[links.argmax(1)] & (links > 0.2).any(1)[:, None]
    for axis in range(size):
        result[scene.positions(axis)] = np.arange(size) == axis
    return result, known
