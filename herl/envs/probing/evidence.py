"""What probing has seen of an environment."""

import gymnasium
import numpy as np

from herl.core.types import Array
from herl.envs.description import SUCCESS_KEYS, Description, TaskOverrides, Verdict
from herl.envs.gym.host import stack
from herl.envs.probing.goals import Goals
from herl.envs.probing.noise import measure_noise
from herl.envs.probing.planting import Planter
from herl.envs.probing.playing import Transition, play_around, play_to_the_end

STEPS = 600


class Evidence:
    """R transitions, first the played ones and then those with planted goals, and the findings so far.

    Attributes:
        repeats: Groups of transitions, by their numbers, that are one step under different goals.
        success: [R] bool: what `info` reports.
        columns: Those of the description. `extras` holds their values [R, ...].
    """

    def __init__(self, description: Description, env: gymnasium.Env, overrides: TaskOverrides) -> None:
        self.spec, self.env, self.overrides = description.spec, env, overrides
        self.verdicts: list[Verdict] = []
        self.columns = dict(description.columns)
        self.extras: dict[str, Array] = {}
        self.has_bonus = False
        self.played = play_around(self.spec, env, STEPS) + play_to_the_end(self.spec, env)
        self.goals = Goals(self.played)
        self.noise = measure_noise(self.spec, env, self.goals)
        self.transitions, self.repeats = list(self.played), list[Array]()
        planter = Planter(self.spec, env, self.goals, success_keys(overrides))
        for series in planter.plant(5 if self.noise else 2):
            if series.is_exact:
                self.repeats.append(len(self.transitions) + np.arange(len(series.steps)))
            self.transitions += series.steps + series.sequel
        before, reached, rewards, terminations, truncations, self.infos, numbers = zip(
            *self.transitions, strict=True
        )
        self.before, self.reached = stack(before), stack(reached)
        self.reward, self.terminated, self.truncated, self.number = map(
            np.array, (rewards, terminations, truncations, numbers)
        )
        self.success_key = find_success_key(self.transitions, overrides)
        self.success = np.array([each.reports([self.success_key or ""]) for each in self.transitions])

    def note(self, text: str, level: str = "ok") -> None:
        self.verdicts.append(Verdict(level, text))


def success_keys(overrides: TaskOverrides) -> tuple[str, ...]:
    return (overrides.success_key,) if overrides.success_key else SUCCESS_KEYS


def find_success_key(transitions: list[Transition], overrides: TaskOverrides) -> str | None:
    seen = (key for key in SUCCESS_KEYS if any(key in transition.info for transition in transitions))
    return overrides.success_key or next(seen, None)


def best_threshold(inside: Array, outside: Array) -> float:
    """The value that leaves the fewest of `inside` [N] above it and of `outside` [M] below it.

    People choose round tolerances, so it has as few digits as the evidence allows.
    """
    levels = np.unique(np.concatenate([inside, outside]))
    below = [np.searchsorted(np.sort(each), levels, "right") for each in (inside, outside)]
    errors = below[1] - below[0]
    best = np.flatnonzero(errors == errors.min())
    place = best[len(best) // 2]
    low, high = levels[place], levels[min(place + 1, len(levels) - 1)]
    middle = float(low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 5))
    return next((each for each in rounded if low <= each < high and abs(each - middle) < middle / 20), middle)
