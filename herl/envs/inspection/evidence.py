"""The play from which probing draws its conclusions, and what it shows of episode length and sensor noise."""

from dataclasses import replace

import numpy as np

from herl.core import Array, require
from herl.envs.description import SUCCESS_KEYS
from herl.envs.inspection import playing
from herl.envs.inspection.planting import Planter, SeenGoals
from herl.envs.inspection.playing import Play, Spare, play_episode, random_actions, resting_actions

STEPS = 600
LONGEST_OWN_LIMIT = 2000
RESTING_STEPS, SETTLING_STEPS, NOISE_SAMPLES = 40, 8, 90


class Evidence:
    """Plays the spare instance of an environment with goals, and plants goals in it.

    Attributes:
        play: R transitions. The first `unplanted` of them come from random play, and the rest from planting.
        repeats: Groups of rows of `play` that are one and the same step under different goals.
    """

    def __init__(self, spare: Spare) -> None:
        random_play = Play.join([*play_around(spare, STEPS), *play_to_the_end(spare)])
        self.spare, self.goals, self.unplanted = spare, SeenGoals(random_play), len(random_play)
        self.noise = _measure_noise(spare, self.goals)
        parts, self.repeats = [random_play], list[Array]()
        for series in Planter(spare, self.goals).plant(5 if self.noise else 2):
            if series.is_exact:
                self.repeats.append(sum(map(len, parts)) + np.arange(len(series.steps)))
            parts += [series.steps, series.sequel]
        self.play = Play.join(parts)
        self.success_key = find_success_key(spare, self.play)


def play_around(spare: Spare, steps: int) -> list[Play]:
    """Short episodes with about this many steps in all. Held actions travel far, to walls and crashes."""
    episodes: list[Play] = []
    while (seed := sum(map(len, episodes))) < steps:
        actions = random_actions(spare.spec, seed, playing.SHORT, hold=1 + seed % 7)
        episodes.append(play_episode(spare, seed, actions))
    return episodes


def play_to_the_end(spare: Spare) -> list[Play]:
    """Whole episodes, which show what happens only in a last step, and a time limit that nobody stated."""
    limit, episodes = spare.spec.max_episode_steps, list[Play]()
    if 0 < limit <= playing.SHORT or limit > playing.LONG:
        return []
    for seed in range(3 if limit else 20):
        episodes.append(last := play_whole(spare, seed))
        is_on_time = len(last) == limit and not last.terminated[-1]
        truncations = sum(each.truncated[-1] for each in episodes)
        if is_on_time or truncations == 2 or sum(map(len, episodes)) >= LONGEST_OWN_LIMIT:
            break
    return episodes


def play_whole(spare: Spare, seed: int) -> Play:
    """One whole episode. Even seeds get small actions, which are the least likely to crash."""
    size = 1 if seed % 2 else 0.1
    return play_episode(spare, seed, size * random_actions(spare.spec, seed, LONGEST_OWN_LIMIT))


def find_success_key(spare: Spare, play: Play) -> str | None:
    seen = (key for key in SUCCESS_KEYS if any(key in info for info in play.infos))
    return spare.overrides.success_key or next(seen, None)


def find_length(spare: Spare, play: Play) -> None:
    """Set the spec's `max_episode_steps`, which is 0 so far if nobody has stated a time limit.

    A length that comes from play only sets defaults, such as the discount. It never ends an episode.
    """
    length, longest = spare.spec.max_episode_steps, int(play.number.max())
    truncations, terminations = play.number[play.truncated].tolist(), play.number[play.terminated].tolist()
    require(
        length or truncations,
        f"{spare.id} has no time limit: it is registered with none, and it truncated no episode within "
        f"{longest} steps. Report a time limit as truncated, not terminated, or set task.max_episode_steps.",
    )
    is_steady = set(truncations) == {longest}
    if is_steady and not spare.overrides.max_episode_steps and (len(truncations) > 1 or not length):
        length = longest
    elif not length:
        # A trained policy lasts longer than random play, unless a clock ended the longest episodes.
        length = max(playing.SHORT, longest if truncations.count(longest) >= 3 else 2 * longest)
        spare.update(has_time_limit=False)
        spare.note(
            f"episodes were truncated after {min(truncations)} to {max(truncations)} steps, so the time "
            f"limit is unknown. herl lets them run to their end, and chooses its defaults for {length} steps"
        )
    ends_early = bool(terminations) or min(truncations, default=length) < length
    spare.update(spec=replace(spare.spec, max_episode_steps=length), ends_early=ends_early)


def _measure_noise(spare: Spare, goals: SeenGoals) -> float:
    """The standard deviation of the achieved goal's sensor noise while the agent rests, or 0 without any.

    Successive changes of a noisy reading have a correlation of -1/2. Those of real motion, be it smooth or
    a random walk, have 0 or more, and a vibration from step to step has -1. Smooth motion that hides the
    noise is gone from third differences, where noise has -3/4 and random forces have -1/2.
    """
    paths: list[Array] = []
    for seed in range(8):
        path = play_episode(spare, seed, resting_actions(spare.spec, RESTING_STEPS)).after.achieved_goal
        if len(path) < 8:
            continue
        paths.append(path[min(SETTLING_STEPS, len(path) // 3) :])
        # Anything less is rounding, or the jitter of a contact.
        is_shaky = (np.median(np.abs(_differences(paths, 2)), axis=0) > 3e-4 * goals.scale) & ~goals.is_whole
        if not is_shaky.any():
            return 0.0
        if sum(map(len, paths)) >= NOISE_SAMPLES:
            break
    if sum(map(len, paths)) < NOISE_SAMPLES / 3:
        return 0.0
    first, third = _autocorrelation(paths, 1), _autocorrelation(paths, 3)
    is_plain, is_hidden = (first > -0.8) & (first < -0.28), (first > 0.25) & (third > -0.9) & (third < -0.63)
    noisy = is_shaky & (is_plain | is_hidden)
    # A third difference has 1 + 9 + 9 + 1 times the variance of the noise.
    return float(np.sqrt(np.square(_differences(paths, 3)[:, noisy]).mean() / 20)) if noisy.any() else 0.0


def _differences(paths: list[Array], order: int) -> Array:
    return np.concatenate([np.diff(path, order, axis=0) for path in paths])


def _autocorrelation(paths: list[Array], order: int) -> Array:
    """[G] the correlation between successive differences of this order along the paths [T, G]."""
    changes = [each - each.mean(0) for each in (np.diff(path, order, axis=0) for path in paths)]
    earlier = np.concatenate([each[:-1] for each in changes])
    later = np.concatenate([each[1:] for each in changes])
    power = (np.square(earlier) + np.square(later)).sum(0)
    return 2 * (earlier * later).sum(0) / np.where(power > 0, power, 1)
