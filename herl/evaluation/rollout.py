"""Playing the deterministic policy, to score it or to record its episodes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from herl import geometry
from herl.agents.policy import Policy
from herl.core.seeds import derive
from herl.core.types import Array, Episode, GoalTask, State, Step, VectorEnv
from herl.core.waiting import abandon_if_overdue
from herl.evaluation.statistics import EpisodeStatistics, means
from herl.replay import EpisodeAssembler


@dataclass(frozen=True)
class Score:
    """The arrays have one entry for each episode. Success is NaN where the environment does not report it."""

    success: Array
    """At the last step. Where a goal is replaced once it is reached, reaching one counts too."""
    ever_success: Array
    """At any step."""
    returns: Array
    distance: Array
    """Between the achieved and the desired goal at the last step; NaN without goals."""
    info: Mapping[str, float] = field(default_factory=dict)
    """Means of the numeric fields of `info`: "info/KEY" over all steps, and "final_info/KEY" at the last."""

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
        """Means by their TensorBoard tags."""
        if not self.episodes:
            return {}
        named = {
            "success_rate": self.success_rate,
            "ever_success_rate": self.ever_success.mean(),
            "return": self.returns.mean(),
            "final_distance": self.distance.mean(),
        }
        return {f"eval/{name}": value for name, value in {**named, **self.info}.items()}

    def __repr__(self) -> str:
        return f"Score(success_rate={self.success_rate:.3g}, episodes={self.episodes})"


def score(
    policy: Policy,
    envs: VectorEnv,
    task: GoalTask | None,
    seeds: Sequence[int],
    is_enough: Callable[[int, int], bool] | None = None,
) -> Score:
    """Play one episode for each seed, or stop early once `is_enough(successes, episodes)`."""
    episodes: list[dict[str, float]] = []
    for first in range(0, len(seeds), envs.num_envs):
        episodes += _first_episodes(policy, envs, task, seeds[first : first + envs.num_envs])
        if is_enough and is_enough(sum(episode["success"] == 1 for episode in episodes), len(episodes)):
            break
    success, ever_success, returns, distance = (
        np.array([episode.get(name, np.nan) for episode in episodes], float)
        for name in ("success", "ever_success", "return", "distance")
    )
    info = {name: mean for name, mean in means(episodes).items() if "/" in name}
    return Score(success, ever_success, returns, distance, info)


def record(
    policy: Policy, env: VectorEnv, seeds: Iterable[int], noise: float = 0.0
) -> Iterator[tuple[Episode, bool]]:
    """For each seed, an episode of a single environment and whether it ended in success.

    Args:
        noise: The std of Gaussian noise on the actions, which span -1 to 1. The noisy ones are recorded.
    """
    finished: list[Episode] = []
    assembler = EpisodeAssembler(finished.extend)
    for seed in seeds:
        statistics = EpisodeStatistics(1)
        for state, action, step in _steps(policy, env, [seed], noise):
            assembler.add(state, policy.spec.scale(action), step)
            ended = statistics.add(state, step)
            if finished:
                yield finished.pop(), ended[0]["success"] == 1
                break


def _first_episodes(
    policy: Policy, envs: VectorEnv, task: GoalTask | None, seeds: Sequence[int]
) -> list[dict[str, float]]:
    """The statistics of each seed's episode. Later ones do not count, or short ones would weigh more."""
    statistics, found = EpisodeStatistics(envs.num_envs), dict[int, dict[str, float]]()
    for state, _, step in _steps(policy, envs, [*seeds, *[seeds[-1]] * (envs.num_envs - len(seeds))]):
        ended = statistics.add(state, step)
        if task and ended:
            distance = geometry.distance(*(task.embed(goals) for goals in step.reached[1:]))
            ended = {env: episode | {"distance": distance[env]} for env, episode in ended.items()}
        found = ended | found
        if ended and found.keys() >= set(range(len(seeds))):
            break
    return [found[env] for env in range(len(seeds))]


def _steps(
    policy: Policy, envs: VectorEnv, seeds: Sequence[int], noise: float = 0.0
) -> Iterator[tuple[State, Array, Step]]:
    """Reset the environments and play on for ever."""
    state, random = envs.reset(seeds), np.random.default_rng(derive(int(seeds[0]), "recording"))
    policy = policy.fresh()
    while True:
        abandon_if_overdue()
        action = policy.act(state)
        if noise:
            action = (action + noise * random.standard_normal(action.shape, np.float32)).clip(-1, 1)
        envs.send(action)
        step = envs.receive()
        yield state, action, step
        state = step.start
