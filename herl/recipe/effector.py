"""Telling an object from an agent by how it moves, and finding the effector that pushes the object."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np

from herl.core import Array, State
from herl.envs.inspection.playing import Controller, Play
from herl.envs.inspection.statistics import correlation, fit_linear, length, unit
from herl.geometry import effector_position

WINDOW = 4
"""The steps over which a movement is measured, so that a slow one stands out from noise."""
FEWEST_ONSETS = 7
"""The onsets that a guess at the effector needs. Testing it needs as many again."""


class Motion:
    """What moves when, in the N transitions of some play.

    Attributes:
        noise: The standard deviation of the sensor noise in a coordinate of the achieved goal.
        moving: [N] bool: the achieved goal has moved by more than noise in the last few steps.
        onset: [N] bool: the first such step of an episode.
        resting: [N] bool: the steps before the onset.
        held_out: [N] bool: every second episode, on which a guess from the other episodes is tested.
        is_object: Whether the achieved goal often rests in random play, whatever the actions are.
        plane: The goal's coordinates along which the object is pushed.
    """

    def __init__(self, play: Play, tolerance: float, noise: float) -> None:
        self.play, self.tolerance, self.noise = play, tolerance, noise
        # An object may drop into place in an episode's first two steps, so those are left out.
        achieved, has_settled = play.after.achieved_goal, play.number > 2
        shift = achieved - play.earlier(achieved, np.clip(play.number - 2, 0, WINDOW))
        # The difference of two readings deviates by 1.4 times the noise, so chance hardly ever gives 7.
        self.moving = length(shift) > max(0.05 * tolerance, 7 * noise)
        total = np.cumsum(self.moving, dtype=int)
        moves = total - play.earlier(total, play.number)
        self.onset, self.resting = self.moving & (moves == 1), (moves == 0) & has_settled
        self.held_out = np.cumsum(play.number == 1) % 2 == 0
        rows = ~play.is_steered & has_settled
        # A slow or noisily measured agent also seems to rest, but its small movements follow the actions.
        recent = np.sum([play.earlier(play.action, steps) for steps in range(WINDOW)], axis=0)
        rests = self.moving[rows].sum() < 0.75 * rows.sum()
        self.is_object = bool(rests and np.abs(correlation(shift[rows], recent[rows])).max() <= 0.7)
        self.plane = self._find_plane(shift[self.moving])

    @cached_property
    def is_robot(self) -> Array:
        """[O] bool: the entry of the observation moves, by more than noise, while the object rests."""
        observation, change = self.play.after.observation, self.play.change.observation
        short = np.square(change[self.resting]).mean(0)
        long = np.square(observation - self.play.earlier(observation, WINDOW))[self.resting].mean(0)
        # Noise goes no further in several steps than in one.
        return np.asarray((long > 1.3 * short) & (short > 0.2 * np.square(change).mean(0)))

    @cached_property
    def is_velocity(self) -> Array:
        """[O] bool: the entry follows the latest change of some entry."""
        # Steering would make a position look like a velocity, by accelerating it towards the object.
        play = self.play[~self.play.is_steered]
        return np.asarray(np.abs(correlation(play.after.observation, play.change.observation)).max(1) > 0.7)

    def _find_plane(self, shifts: Array) -> list[int]:
        """A few pushes may all go the same way, so scattered starts, or goals on both sides, count too."""
        (_, starts, goals), least = self.play.first, 0.5 * self.tolerance + 3 * self.noise
        is_pushed = ((goals - starts).max(0) > least) & ((goals - starts).min(0) < -least)
        is_pushed |= np.ptp(starts, axis=0) > 2 * least
        if len(shifts):
            share = np.median(np.abs(shifts) / length(shifts)[:, None], axis=0)
            is_pushed |= share > 0.4 * share.max()
        return np.flatnonzero(is_pushed).tolist() or list(range(len(is_pushed)))


@dataclass(frozen=True)
class Effector:
    """A guess at `TaskStructure.effector` and `TaskStructure.effector_offset`."""

    indices: tuple[int, ...]
    offset: Literal[-1, 0, 1]

    def gap(self, state: State) -> Array:
        """[..., G] from the effector to the object."""
        place = state.achieved_goal[..., : len(self.indices)]
        return place - effector_position(state.observation[..., self.indices], place, self.offset)

    def step(self, change: Array) -> Array:
        """[..., G] its movement while the object rests, given the change of the observation [..., O]."""
        return change[..., self.indices] * (self.offset or 1)


class Search:
    """Looks for the entries of the observation that are near the object when it starts to move."""

    def __init__(self, motion: Motion) -> None:
        self.motion, self.play = motion, motion.play
        self._size = self.play.after.achieved_goal.shape[1]
        self._is_position = motion.is_robot & ~motion.is_velocity
        inputs = np.hstack([self.play.action, self.play.before.observation[:, motion.is_robot]])
        free = ~motion.moving
        self._weights, self._intercept = fit_linear(inputs[free], self.play.change.observation[free])
        self._unhindered = inputs @ self._weights + self._intercept
        """[N, O] how each step would have changed the observation, had the object not been in the way."""
        halves = motion.held_out, ~motion.held_out
        self.has_enough_onsets = all((motion.onset & half).sum() >= FEWEST_ONSETS for half in halves)

    def guess(self, rows: Array | bool = True) -> Effector | None:
        """The best guess by coordinate descent on these rows [N], among which there must be an onset."""
        size, onsets = self._size, (self.motion.onset & rows).sum()

        @cache
        def cost(effector: Effector) -> float:
            if len(set(effector.indices)) < size or not self.motion.is_robot[[*effector.indices]].any():
                return np.inf
            # Where the evidence is even, prefer neighbouring entries, and a position to an offset.
            prior = 1.5 * (np.diff(effector.indices) != 1).sum() + (3 if effector.offset else 0)
            nearness, agreement = self._evidence(effector, rows)
            return float(prior - onsets * (nearness + 8 * agreement.mean()))

        guesses, random = [], np.random.default_rng(0)
        for offset in (0, 1, -1):
            choices = self._choices(offset)
            starts = [run for run in self._runs() if all(run[axis] in choices[axis] for axis in range(size))]
            if all(choices):
                starts += zip(*(random.choice(each, 20).tolist() for each in choices), strict=True)
            for guess in sorted((Effector(each, offset) for each in starts), key=cost)[:3]:
                for axis in [*range(size), *range(size)]:
                    before, after = guess.indices[:axis], guess.indices[axis + 1 :]
                    variants = [replace(guess, indices=(*before, each, *after)) for each in choices[axis]]
                    guess = min(variants, key=cost)
                guesses.append(guess)
        return min((each for each in guesses if cost(each) < np.inf), key=cost, default=None)

    def confirmed_guess(self) -> Effector | None:
        """The best guess, if the held-out episodes confirm both it and the best guess made without them."""
        if not self.has_enough_onsets:
            return None
        guess, blind = self.guess(), self.guess(~self.motion.held_out)
        return guess if guess and blind and self.confirms(blind) and self.confirms(guess) else None

    def confirms(self, effector: Effector) -> bool:
        """Whether, in the held-out episodes, it was unusually near at onsets and the object followed it."""
        if (self.motion.onset & self.motion.held_out).sum() < FEWEST_ONSETS:
            return False
        nearness, agreement = self._evidence(effector, self.motion.held_out)
        is_followed = agreement.min() > 0.15 and agreement.mean() > 0.3
        # Glancing blows send an object in any direction. Then the nearness alone must be unmistakable.
        return nearness > (1.7 if is_followed else 4.5)

    def candidates(self) -> list[Effector]:
        """Guesses that need no onset: runs of neighbouring entries that move, nearest to the object first."""
        runs = [run for run in self._runs() if self._is_position[[*run]].sum() >= min(self._size, 2)]
        forms = [Effector(run, 0) for run in runs] + [Effector(run, 1) for run in runs]
        return sorted(forms, key=lambda each: np.median(length(each.gap(self.play.after))))

    def drive(self, effector: Effector) -> tuple[Array, Array, Array]:
        """The effector's steps by action [A, G], and the `holding` and `moving` of a `Steering`."""
        size, (_, observed) = self.play.action.shape[1], self.play.after.observation.shape
        by_action, by_state = effector.step(self._weights[:size]), np.zeros((observed + 1, self._size))
        weights = np.vstack([self._weights[size:], self._intercept])
        by_state[[*self.motion.is_robot, True]] = effector.step(weights)
        moving = np.linalg.pinv(by_action, rcond=0.05)
        return by_action, -by_state @ moving, moving

    def steer(self, effector: Effector) -> Controller:
        """A controller that turns noise into sweeps across the object. A right guess gives many onsets."""
        (by_action, holding, moving), plane = self.drive(effector), self.motion.plane
        sweeps, directions = np.zeros_like(by_action), np.linalg.svd(by_action[:, plane], False)[0]
        sweeps[:, plane[: len(by_action)]] = 1.5 * self.motion.tolerance * directions

        def controller(state: State, noise: Array) -> Array:
            wanted = 0.7 * (effector.gap(state) + noise @ (sweeps - by_action))
            correction = wanted @ moving + np.append(state.observation, 1) @ holding
            return np.clip(0.7 * noise + correction / max(1, np.abs(correction).max() / 1.5), -1, 1)

        return controller

    def _runs(self) -> list[tuple[int, ...]]:
        count = len(self._is_position) - self._size + 1
        return [tuple(range(first, first + self._size)) for first in range(count)]

    def _choices(self, offset: int) -> list[list[int]]:
        """For each coordinate of the effector, the entries that could hold it."""
        (observation, achieved, _), motion = self.play.after, self.motion
        gaps = observation[:, None] - (np.zeros_like(achieved) if offset else achieved)[..., None]
        is_near = np.median(np.abs(gaps[motion.onset]), axis=0) < 5 * motion.tolerance
        # An effector that keeps to the object's plane does not move in the other coordinate.
        is_level = gaps.std(0) < 0.05 * motion.tolerance + (jitter := 2 * motion.noise)
        # A coordinate in which starts or goals differ is not that plane's height, but perhaps an angle.
        is_level &= np.concatenate(self.play.first[1:]).std(0)[:, None] < 0.01 * motion.tolerance + jitter
        is_level[motion.plane] = False
        return [np.flatnonzero(each).tolist() for each in is_near & (self._is_position | is_level)]

    def _evidence(self, effector: Effector, rows: Array | bool) -> tuple[float, Array]:
        """The nearness, and an agreement for each coordinate of the plane. A false guess gets about 1 and 0.

        Nearness is the mean over the onsets of -log(the share of the steps at rest with a shorter gap).
        Agreement is the cosine between the object's steps and the effector's.
        """
        motion, gap = self.motion, length(effector.gap(self.play.after))
        usual = np.sort(gap[motion.resting])
        share = np.searchsorted(usual, gap[motion.onset & rows], "right") / len(usual)
        pushes = effector.step(self._unhindered)[motion.moving & rows][:, motion.plane].T
        steps = self.play.change.achieved_goal[motion.moving & rows][:, motion.plane].T
        # The object's longer steps count for more, but not so much that a few hard strikes decide.
        weight = length(steps.T) ** 0.5
        pushes, steps = pushes * weight, steps / np.where(weight > 0, weight, 1)
        return float(-np.log(share + 0.005).mean()), (unit(pushes) * unit(steps)).sum(1)


class Scene(NamedTuple):
    """Play in which an effector has pushed an object."""

    motion: Motion
    effector: Effector

    @property
    def needs_lifting(self) -> bool:
        return self.share_of_goals_above(self.motion.tolerance) > 0.15

    def share_of_goals_above(self, height: float) -> float:
        """The share of the goals that lie this far off the plane in which pushes move the object."""
        _, starts, goals = self.motion.play.first
        heights = length(np.delete(goals - starts, self.motion.plane, axis=1))
        return float(np.mean(heights > height + 3 * self.motion.noise))
