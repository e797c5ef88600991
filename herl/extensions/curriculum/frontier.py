"""Which goals training pursues: the rarest that it has achieved, until the task's own come within reach.

The idea is that of MEGA and OMEGA (Pitis et al. 2020). Rarity is counted in an archive, as in Go-Explore
(Ecoffet et al. 2021), so nothing is asked of the agent. K is the number of landmarks.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from herl.core import Array, GoalTask, SavesAttributes, StateDict, require
from herl.geometry import distance

RESOLUTION = 28
"""The radius begins as the distance from the first episode's start to its goal, divided by this."""
MOST_LANDMARKS, COARSENING = 512, 1.25
NEIGHBOURHOOD = 1.5
"""In radii. An episode that comes this close to a landmark visits it."""
SHARPNESS = 1.5
DIRECTION = 16
"""A landmark r > 1 times as far from the task's goal as the start has its weight divided by r to this."""
FAMILIAR = 5
"""The visits at which a goal is half familiar. A single one may have been a fluke."""
RECENT = 64
"""How many episodes relabelling, the metrics and the map look back on."""


class Attempt(NamedTuple):
    """What the curriculum learns from one episode."""

    achieved: Array
    """[n, G] goals along its way, the first state's first."""
    pursued: Array
    """[G]"""
    desired: Array
    """[G] the task's own goal."""
    arrived: bool

    @property
    def is_own(self) -> bool:
        return np.array_equal(self.pursued, self.desired)


class Frontier(SavesAttributes):
    """An archive of landmarks: achieved goals that lie more than `radius` apart.

    A landmark is pursued with a probability proportional to (visits + pursuits) ^ -SHARPNESS, both counted in
    episodes. So one that was achieved by a fluke, and cannot be reached again, fades as it is tried.
    Landmarks that lead away from the task's goal come later. The rarest goals are otherwise accidents, such
    as an object that has rolled across the floor.

    Args:
        replay_share: The greatest share of replayed transitions that get a recently pursued goal.
    """

    saved = ("radius", "landmarks", "visits", "pursuits")

    def __init__(self, replay_share: float = 0.4) -> None:
        require(0 <= replay_share < 1, "curriculum.replay_share must be at least 0 and below 1.")
        self.replay_share, self.radius = replay_share, 0.0
        self._episodes = self._own_episodes = 0
        self.landmarks = np.zeros((0, 0))
        """[K, G]"""
        self.visits, self.pursuits = np.zeros(0), np.zeros(0)
        self.recent: deque[Attempt] = deque(maxlen=RECENT)

    def attach(self, task: GoalTask, tolerance: float | None) -> None:
        """Distances are those of the task's embedding, and the radius is no finer than its tolerance."""
        self.embed, self._tolerance = task.embed, tolerance or 0.0

    def choose(self, start: Array, desired: Array, random: np.random.Generator) -> Array:
        """Goals [n, G] for new episodes that begin at `start` [n, G] and whose own are `desired` [n, G].

        An own goal is left with probability u * mean(u)^2, where u is how unfamiliar it is, and the mean is
        over recent own goals. Once some of those are within reach, they lead to the rest.
        """
        if not len(self.landmarks):
            return desired
        usual = self._unfamiliarity(np.array([attempt.desired for attempt in self.recent])).mean()
        is_kept = random.random(len(desired)) >= self._unfamiliarity(desired) * usual**2
        way = np.maximum(distance(self.embed(start), self.embed(desired)), self.radius)
        further = np.maximum(self._distances(desired, self.landmarks) / way[:, None], 1)
        log_weights = -SHARPNESS * np.log(self.visits + self.pursuits) - DIRECTION * np.log(further)
        rare = self.landmarks[np.argmax(log_weights + random.gumbel(size=log_weights.shape), axis=1)]
        return np.where(is_kept[:, None], desired, rare)

    def relabel(self, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Indices [n] among `count` replayed transitions, and goals [n, G] of recent episodes for them.

        Hindsight shows a goal only along the ways that led to it, so it looks near from behind a wall. The
        goals that are being pursued are therefore replayed everywhere.
        The share falls as episodes with their own goals fill the buffer, since those then do the same job.
        """
        share = self.replay_share * (self._episodes - self._own_episodes) / max(self._episodes, 1)
        index = np.flatnonzero(random.random(count) < share)
        return index, random.choice(np.array([each.pursued for each in self.recent]), len(index))

    def add(self, attempt: Attempt) -> None:
        self.recent.append(attempt)
        self._episodes, self._own_episodes = self._episodes + 1, self._own_episodes + attempt.is_own
        if not len(self.landmarks):
            start, way = attempt.achieved[:1], np.vstack([attempt.achieved, attempt.desired])
            self.radius = max(float(self._distances(start, way).max()) / RESOLUTION, self._tolerance)
            if not self.radius:
                return
            self.landmarks, self.visits, self.pursuits = start, np.zeros(1), np.zeros(1)
        new = attempt.achieved[self._distances(attempt.achieved, self.landmarks).min(axis=1) > self.radius]
        new = new[self._spaced(new)]
        self.landmarks = np.vstack([self.landmarks, new])
        self.visits, self.pursuits = (np.pad(each, (0, len(new))) for each in (self.visits, self.pursuits))
        self.visits += self._is_near(attempt.achieved).any(axis=0)
        if not attempt.is_own:
            self.pursuits += self._is_near(attempt.pursued[None])[0]
        while len(self.landmarks) > MOST_LANDMARKS:
            self.radius *= COARSENING
            kept = self._spaced(self.landmarks)
            self.landmarks = self.landmarks[kept]
            self.visits, self.pursuits = self.visits[kept], self.pursuits[kept]

    def _distances(self, goals: Array, others: Array) -> Array:
        """[n, m] between goals [n, G] and [m, G]."""
        return distance(self.embed(goals)[:, None], self.embed(others)[None])

    def _is_near(self, goals: Array) -> Array:
        """[n, K] bool"""
        return self._distances(goals, self.landmarks) <= NEIGHBOURHOOD * self.radius

    def _unfamiliarity(self, goals: Array) -> Array:
        """[n] FAMILIAR^2 / (v^2 + FAMILIAR^2), where v is the most visits of a landmark near the goal."""
        visits = (self.visits * self._is_near(goals)).max(axis=1)
        return FAMILIAR**2 / (visits**2 + FAMILIAR**2)

    def _spaced(self, goals: Array) -> Array:
        """[n] bool: the goals that remain when each, in turn, removes the later ones within the radius."""
        kept = np.ones(len(goals), bool)
        for index, is_apart in enumerate(self._distances(goals, goals) > self.radius if len(goals) else ()):
            if kept[index]:
                kept[index + 1 :] &= is_apart[index + 1 :]
        return kept

    def metrics(self) -> dict[str, float]:
        """The size of the archive, and means over the recent episodes."""
        if not len(self.landmarks):
            return {}
        desired = np.array([attempt.desired for attempt in self.recent])
        metrics = {
            "landmarks": len(self.landmarks),
            "radius": self.radius,
            "gap": self._distances(desired, self.landmarks).min(axis=1).mean(),
            "own_goal_share": np.mean([attempt.is_own for attempt in self.recent]),
            "arrival_rate": np.mean([attempt.arrived for attempt in self.recent]),
        }
        return {f"curriculum/{name}": float(value) for name, value in metrics.items()}

    def state_dict(self) -> StateDict:
        recent = [list(attempt) for attempt in self.recent]
        return super().state_dict() | {"episodes": [self._episodes, self._own_episodes], "recent": recent}

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self._episodes, self._own_episodes = state["episodes"]
        self.recent = deque(map(Attempt._make, state["recent"]), RECENT)
