"""The one loop in which a policy plays episodes, to be scored, recorded or filmed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from herl import geometry
from herl.agents import Policy
from herl.core import Array, Episode, GoalTask, State, Step, VectorEnv, abandon_if_overdue, derive
from herl.evaluation.diagnosis import EpisodeOutcome, outcome_of
from herl.evaluation.statistics import EpisodeStatistics, means

Rule = Callable[[int, int], bool] | None


class ScoredEpisode(NamedTuple):
    statistics: dict[str, float]
    """Those of `EpisodeStatistics`, and with a task the final "distance" to the goal."""
    episode: Episode | None
    """With actions in the environment's own units. None if its first step diverged."""


def play(
    policy: Policy,
    envs: VectorEnv,
    seeds: Sequence[int],
    task: GoalTask | None = None,
    *,
    noise: float = 0.0,
    keep_observations: bool = True,
    on_state: Callable[[], object] = lambda: None,
) -> Iterator[ScoredEpisode]:
    """Play one episode for each seed, `envs.num_envs` at a time, and yield them in the order of the seeds.

    Args:
        noise: The standard deviation of Gaussian noise on the actions, which span -1 to 1.
        keep_observations: False saves the memory that long episodes of images would take.
        on_state: Called after each reset and each step, for instance to render.
    """
    for first in range(0, len(seeds), envs.num_envs):
        batch = seeds[first : first + envs.num_envs]
        state = start = envs.reset([*batch, *[batch[-1]] * (envs.num_envs - len(batch))])
        if not keep_observations:
            start = start._replace(observation=start.observation[:, :0])
        actor, statistics = policy.fresh(), EpisodeStatistics(envs.num_envs)
        random = np.random.default_rng(derive(int(batch[0]), "recording"))
        history: list[tuple[Array, Step]] = []
        finished: dict[int, ScoredEpisode] = {}
        on_state()
        while len(finished) < len(batch):
            abandon_if_overdue()
            action = actor.act(state)
            if noise:
                action = (action + noise * random.standard_normal(action.shape, np.float32)).clip(-1, 1)
            envs.send(action)
            step = envs.receive()
            on_state()
            kept = step.reached if keep_observations else step.reached._replace(observation=start.observation)
            history.append((envs.spec.scale(action), replace(step, reached=kept, start=kept)))
            ended, state = statistics.add(state, step), step.start
            if task and ended:
                distances = geometry.distance(*map(task.embed, step.reached[1:]))
                ended = {env: values | {"distance": distances[env]} for env, values in ended.items()}
            for env, values in ended.items():
                # Only an environment's first episode counts, or short episodes would weigh more.
                if env < len(batch) and env not in finished:
                    finished[env] = ScoredEpisode(values, _episode(start, history, env))
        yield from (finished[env] for env in range(len(batch)))


def _episode(start: State, history: Sequence[tuple[Array, Step]], env: int) -> Episode | None:
    """Cut one environment's episode out of the actions and steps [N, ...], without a step that diverged."""
    kept = [(action, step) for action, step in history if step.discarded is None or not step.discarded[env]]
    if not kept:
        return None
    actions, steps = zip(*kept, strict=True)
    states = zip(start, *(step.reached for step in steps), strict=True)
    return Episode(
        State(*(np.array([each[env] for each in part]) for part in states)),
        np.array([action[env] for action in actions]),
        np.array([step.reward[env] for step in steps], float),
        bool(steps[-1].terminated[env]),
        {name: np.array([step.extras[name][env] for step in steps]) for name in steps[0].extras},
    )


@dataclass(frozen=True)
class Score:
    """The arrays have one entry for each episode. Success is NaN where the environment does not report it."""

    success: Array
    """Success at the last step. Where a goal is replaced once it is reached, reaching one counts too."""
    ever_success: Array
    """Success at any step."""
    returns: Array
    distance: Array
    """Between the achieved and the desired goal at the last step; NaN without goals."""
    info: Mapping[str, float] = field(default_factory=dict)
    """Means of the numeric fields of `info`: "info/KEY" over all steps, and "final_info/KEY" at the last."""
    outcomes: Sequence[EpisodeOutcome] = ()
    """Each episode's seed, start, goal and kind of ending."""

    @property
    def episodes(self) -> int:
        return len(self.success)

    @property
    def success_rate(self) -> float:
        return float(self.success.mean()) if self.episodes else math.nan

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean()) if self.episodes else math.nan

    def metrics(self) -> dict[str, float]:
        """The means, by their TensorBoard tags."""
        if not self.episodes:
            return {}
        named = {"success_rate": self.success_rate, "ever_success_rate": self.ever_success.mean()}
        named |= {"return": self.mean_return, "final_distance": self.distance.mean(), **self.info}
        return {f"eval/{name}": value for name, value in named.items()}

    def __repr__(self) -> str:
        return f"Score(success_rate={self.success_rate:.3g}, episodes={self.episodes})"


def score(
    policy: Policy, envs: VectorEnv, task: GoalTask | None, seeds: Sequence[int], is_enough: Rule = None
) -> Score:
    """Score one episode for each seed. Stop after a batch of them if `is_enough(successes, episodes)`."""
    episodes, outcomes, successes = [], [], 0
    for seed, played in zip(seeds, play(policy, envs, seeds, task, keep_observations=False), strict=True):
        outcomes += [outcome_of(seed, played.episode, played.statistics, task)] if played.episode else []
        episodes.append(played.statistics)
        successes += played.statistics["success"] == 1
        if is_enough and len(episodes) % envs.num_envs == 0 and is_enough(successes, len(episodes)):
            break
    success, ever_success, returns, distance = (
        np.array([episode.get(name, np.nan) for episode in episodes], float)
        for name in ("success", "ever_success", "return", "distance")
    )
    info = {name: mean for name, mean in means(episodes).items() if "/" in name}
    return Score(success, ever_success, returns, distance, info, outcomes)
