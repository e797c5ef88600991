"""Whether an environment is fit for hindsight: what probing finds, and tests on fresh episodes."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from herl.core.types import Array, GoalTask, State, VectorEnv
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.discovery import describe
from herl.envs.registry import EnvLike
from herl.envs.vector import make_vector_env
from herl.errors import HerlError
from herl.geometry import distance

EPISODES = 20
SHORT, LONG = 50, 1000
"""The most steps of most episodes, and of the few that are played to their end."""
NO_GOALS = (
    "without goals it trains only with goals=none. For hindsight, return a dict with the keys observation, "
    "achieved_goal and desired_goal, or set task.achieved_goal_indices, task.desired_goal_indices and "
    "task.tolerance"
)


def check(
    id: EnvLike, kwargs: dict[str, Any] | None = None, overrides: TaskOverrides | None = None
) -> list[Verdict]:
    """Test an environment. Whatever would stop `describe` or a run becomes a fault in the list."""
    verdicts = []
    try:
        description = describe(id, kwargs, overrides)
        spec = description.spec
        sizes = f"observation {spec.observation_size}, goal {spec.goal_size}, action {spec.action_size}"
        verdicts.append(Verdict("ok", f"sizes: {sizes}"))
        verdicts += description.verdicts
        with closing(make_vector_env(description, 1, backend="gymnasium", workers=0)) as env:
            # These seeds are not the ones that probing drew its conclusions from.
            episodes = [
                _play(description, env, 10_000 + n, LONG if n < 3 else SHORT) for n in range(EPISODES)
            ]
            verdicts.append(_seeding(episodes, again=_play(description, env, 10_000, SHORT)))
        verdicts.append(_time_limit(description, episodes[:3]))
        if description.task:
            verdicts += _rewards(description, description.task, episodes)
            verdicts += _movement(description, description.task, episodes)
        else:
            verdicts.append(Verdict("fault", NO_GOALS))
    except HerlError as error:
        verdicts.append(Verdict("fault", str(error)))
    return verdicts


@dataclass(frozen=True)
class _Played:
    """T steps of one episode."""

    states: State
    """[T + 1, ...]"""
    reward: Array
    terminated: Array
    success: Array
    extras: dict[str, Array]


def _play(description: Description, env: VectorEnv, seed: int, limit: int) -> _Played:
    random, first, steps = np.random.default_rng(seed), env.reset([seed]), []
    for _ in range(limit):
        env.send(random.uniform(-1, 1, (1, description.spec.action_size)))
        steps.append(env.receive())
        if steps[-1].terminated[0] or steps[-1].truncated[0]:
            break
    return _Played(
        State(*map(np.concatenate, zip(first, *(step.reached for step in steps), strict=True))),
        np.concatenate([step.reward for step in steps]),
        np.concatenate([step.terminated for step in steps]),
        np.concatenate([step.success for step in steps]),
        {name: np.concatenate([step.extras[name] for step in steps]) for name in steps[0].extras},
    )


def _seeding(episodes: Sequence[_Played], again: _Played) -> Verdict:
    first, second = (np.concatenate(each.states, axis=1)[: SHORT + 1] for each in (episodes[0], again))
    if first.shape != second.shape or not np.allclose(first, second, rtol=1e-6, atol=1e-9):
        return Verdict(
            "warning",
            "one seed gave two different episodes, so runs cannot be repeated. In reset, call "
            "super().reset(seed=seed), clear all state, and draw only from self.np_random",
        )
    starts = {np.concatenate(each.states, axis=1)[0].tobytes() for each in episodes}
    if len(starts) == 1:
        return Verdict("warning", "every seed gave the same start and goal. Draw them from self.np_random")
    return Verdict("ok", "a seed repeats its episode, also on a used instance")


def _time_limit(description: Description, episodes: Sequence[_Played]) -> Verdict:
    lengths = {len(each.reward) for each in episodes}
    if len(lengths) == 1 and min(lengths) > 1 and all(each.terminated[-1] for each in episodes):
        return Verdict(
            "fault",
            f"episodes always report terminated at step {min(lengths)}, which teaches that the future is "
            "worth nothing there. Report a time limit as truncated",
        )
    return Verdict("ok", f"time limit of {description.spec.max_episode_steps} steps")


def _rewards(description: Description, task: GoalTask, episodes: Sequence[_Played]) -> Iterator[Verdict]:
    rows = [(each.states.achieved_goal[1:], each.states.desired_goal[:-1], each.extras) for each in episodes]
    recomputed = np.concatenate([task.reward(*row) for row in rows])
    stored = np.concatenate([each.reward for each in episodes])
    differing = (~np.isclose(stored, recomputed, rtol=1e-4, atol=1e-5)).sum()
    if differing:
        yield Verdict(
            "warning",
            f"stored and recomputed rewards differ in {differing} of {len(stored)} steps. That is fine for "
            "a cost that no goal changes. Move any other part into compute_reward",
        )
    else:
        yield Verdict("ok", f"stored and recomputed rewards agree in all {len(stored)} steps")
    ended = np.concatenate([each.terminated for each in episodes])
    if wrong := (np.concatenate([task.terminated(*row) for row in rows]) & ~ended).sum():
        yield Verdict(
            "fault",
            f"{wrong} steps went on although their goals should end the episode. Set "
            "task.ends_on_success=false, or give the environment a compute_terminated that its step obeys",
        )
    if description.success_key and task.reward_range and description.tolerance:
        success = np.concatenate([each.success for each in episodes])
        # Some environments report success only in an episode's last step, so silence is no contradiction.
        if wrong := ((success == 1) & (recomputed <= task.reward_range[0])).sum():
            yield Verdict(
                "warning",
                f"info['{description.success_key}'] reports success in {wrong} steps that got the least "
                "reward. Use one test of success for both",
            )


def _movement(description: Description, task: GoalTask, episodes: Sequence[_Played]) -> Iterator[Verdict]:
    paths = [task.embed(each.states.achieved_goal) for each in episodes]
    gaps = [
        distance(task.embed(each.states.desired_goal[0]), path[0])
        for each, path in zip(episodes, paths, strict=True)
    ]
    # Less than this is an object settling. Without a tolerance, the way to the goal gives the scale.
    least = 0.2 * description.tolerance if description.tolerance else 0.02 * np.mean(gaps)
    moved = sum(distance(path, path[0]).max() > least for path in paths)
    text = f"random play moves the achieved goal in {moved} of {len(paths)} episodes"
    if moved > len(paths) / 4:
        yield Verdict("ok", text)
    else:
        fix = (
            "replay.relay=true" if description.structure.effector else "task.effector with replay.relay=true"
        )
        yield Verdict(
            "warning",
            f"{text}, and hindsight learns only from those. Start nearer to the object, or use {fix}",
        )
    if sum(each.success[0] == 1 for each in episodes) > len(episodes) / 2:
        yield Verdict(
            "warning", "most episodes begin at their goal. Draw goals further away, or tighten the tolerance"
        )
