"""Finding the effector: the entries of the observation that are near the object when it starts to move."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from herl.core.types import Array, State
from herl.recipe.motion import Motion, robot_entries, velocities
from herl.recipe.play import Controller, Play
from herl.recipe.statistics import fit_linear, length, unit
from herl.structure import effector_position

FEWEST_ONSETS = 7
"""For a guess, and as many again to test it."""


@dataclass(frozen=True)
class Effector:
    indices: tuple[int, ...]
    offset: Literal[-1, 0, 1]
    """As `TaskStructure.effector_offset`."""

    def position(self, state: State) -> Array:
        """[..., G]"""
        return effector_position(state.observation[..., self.indices], state.achieved_goal, self.offset)

    def gap(self, state: State) -> Array:
        """[..., G] from the effector to the object."""
        return state.achieved_goal - self.position(state)

    def step(self, change: Array) -> Array:
        """[..., G] its movement while the object rests, from that of the observation [..., O]."""
        return change[..., self.indices] * (self.offset or 1)


class Search:
    """Weighs guesses at the effector against some play."""

    def __init__(self, play: Play, motion: Motion, tolerance: float) -> None:
        self.play, self.motion, self.tolerance = play, motion, tolerance
        self.is_robot = robot_entries(play, motion)
        self._is_position = self.is_robot & ~velocities(play)
        inputs = np.concatenate([play.action, play.before.observation[:, self.is_robot]], axis=1)
        self._weights, self._intercept = fit_linear(
            inputs[~motion.moving], play.change.observation[~motion.moving]
        )
        self._unhindered = inputs @ self._weights + self._intercept
        """[N, O] how each step would have changed the observation, had the object not been in the way."""

    def guess(self, rows: Array) -> Effector | None:
        """The best on these rows [N] that a search finds, one coordinate at a time. They need an onset."""
        size, onsets = self.play.after.achieved_goal.shape[1], (self.motion.onset & rows).sum()

        @cache
        def cost(effector: Effector) -> float:
            if len(set(effector.indices)) < size or not self.is_robot[[*effector.indices]].any():
                return np.inf
            # Where the evidence is even, neighbouring entries and a position are the likelier form.
            prior = 1.5 * (np.diff(effector.indices) != 1).sum() + 3 * bool(effector.offset)
            nearness, agreement = self._evidence(effector, rows)
            return float(prior - onsets * (nearness + 8 * agreement.mean()))

        guesses, random = [], np.random.default_rng(0)
        for offset in (0, 1, -1):
            choices = self._choices(offset)
            starts = [
                Effector(tuple(range(first, first + size)), offset)
                for first in range(len(self.is_robot))
                if all(first + axis in each for axis, each in enumerate(choices))
            ]
            if all(choices):
                drawn = zip(*(random.choice(each, 20).tolist() for each in choices), strict=True)
                starts += [Effector(each, offset) for each in drawn]
            for guess in sorted(starts, key=cost)[:3]:
                for axis in 2 * list(range(size)):
                    before, after = guess.indices[:axis], guess.indices[axis + 1 :]
                    guess = min(
                        (replace(guess, indices=(*before, each, *after)) for each in choices[axis]), key=cost
                    )
                guesses.append(guess)
        return min((each for each in guesses if cost(each) < np.inf), key=cost, default=None)

    def confirmed_guess(self) -> Effector | None:
        """The best guess, if both it and the best without the held-out episodes pass the test on those."""
        if not self.has_enough_onsets:
            return None
        guess, blind = self.guess(np.ones(len(self.play), bool)), self.guess(~self.play.held_out)
        return guess if guess and blind and self.confirms(blind) and self.confirms(guess) else None

    @property
    def has_enough_onsets(self) -> bool:
        held_out = self.play.held_out
        return all((self.motion.onset & half).sum() >= FEWEST_ONSETS for half in (held_out, ~held_out))

    def candidates(self) -> list[Effector]:
        """Before any onset: runs of neighbouring entries that move, those that came nearest first."""
        size, could_be = self.play.after.achieved_goal.shape[1], self._is_position
        runs = [tuple(range(first, first + size)) for first in range(len(could_be) - size + 1)]
        runs = [each for each in runs if could_be[[*each]].sum() >= min(size, 2)]
        forms = [Effector(each, 0) for each in runs] + [Effector(each, 1) for each in runs]
        return sorted(forms, key=lambda each: np.median(length(each.gap(self.play.after))))

    def confirms(self, effector: Effector) -> bool:
        """Whether, in the held-out episodes, it was unusually near at onsets and the object went its way."""
        play, motion = self.play, self.motion
        if (motion.onset & play.held_out).sum() < FEWEST_ONSETS:
            return False
        nearness, agreement = self._evidence(effector, play.held_out)
        is_followed = agreement.min() > 0.15 and agreement.mean() > 0.3
        # Glancing blows send an object any way. Then the gap alone must be unmistakable.
        return nearness > (1.7 if is_followed else 4.5)

    def steer(self, effector: Effector) -> Controller:
        """Sweeps the effector to and fro across the object. A right guess gives many onsets."""
        size = self.play.action.shape[1]
        by_action, by_state = np.split(effector.step(self._weights), [size])
        inverse, plane = np.linalg.pinv(by_action, rcond=0.05), self.motion.plane
        sweeps, directions = (
            np.zeros_like(by_action),
            np.linalg.svd(by_action[:, plane], full_matrices=False)[0],
        )
        sweeps[:, plane[:size]] = 1.5 * self.tolerance * directions

        def controller(state: State, noise: Array) -> Array:
            drift = 0.7 * noise @ by_action + state.observation[self.is_robot] @ by_state
            wanted = 0.7 * (effector.gap(state) + noise @ sweeps)
            correction = (wanted - drift - effector.step(self._intercept)) @ inverse
            return np.asarray(0.7 * noise + correction / max(1, np.abs(correction).max() / 1.5))

        return controller

    def _choices(self, offset: int) -> list[list[int]]:
        """For each coordinate, the entries that could hold it."""
        observation, achieved, _ = self.play.after
        gaps = observation[:, None] - (not offset) * achieved[..., None]
        is_near = np.median(np.abs(gaps[self.motion.onset]), axis=0) < 5 * self.tolerance
        # An effector that keeps to the object's plane does not move in the other coordinate.
        is_level = gaps.std(0) < 0.05 * self.tolerance + (jitter := 2 * self.motion.noise)
        # A coordinate in which starts or goals differ is not that plane's height, but perhaps an angle.
        is_level &= np.concatenate(self.play.first[1:]).std(0)[:, None] < 0.01 * self.tolerance + jitter
        is_level[self.motion.plane] = False
        return [np.flatnonzero(each).tolist() for each in is_near & (self._is_position | is_level)]

    def _evidence(self, effector: Effector, rows: Array) -> tuple[float, Array]:
        """Nearness, and an agreement for each coordinate of the plane. For a false effector, about 1 and 0.

        Nearness is the mean over the onsets of -log(the share of the steps at rest with a shorter gap).
        Agreement is the cosine between the object's steps and the effector's.
        """
        gap, moving = length(effector.gap(self.play.after)), self.motion.moving & rows
        usual = np.sort(gap[self.motion.resting])
        share = np.searchsorted(usual, gap[self.motion.onset & rows], "right") / len(usual)
        pushes, steps = (
            each[moving][:, self.motion.plane].T
            for each in (effector.step(self._unhindered), self.play.change.achieved_goal)
        )
        # The object's longer steps count for more, but not so much that a few hard strikes decide.
        weight = length(steps.T) ** 0.5
        pushes, steps = pushes * weight, steps / np.where(weight > 0, weight, 1)
        return float(-np.log(share + 0.005).mean()), (unit(pushes) * unit(steps)).sum(1)
