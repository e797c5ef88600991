"""Whether an environment is fit for hindsight: what probing finds, and tests on fresh episodes."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from herl.core.types import GoalTask, State, Step, VectorEnv
from herl.envs.auditing import Audit, Sample
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.discovery import describe
from herl.envs.probing.gentle import gently
from herl.envs.probing.playing import LONG, SHORT
from herl.envs.registry import EnvLike
from herl.envs.vector import make_vector_env
from herl.errors import HerlError
from herl.geometry import distance
from herl.tasks.noise import noise_reach

EPISODES = 20
NO_GOALS = (
    "without goals it trains only with goals=none. For hindsight, return a dict with the keys observation, "
    "achieved_goal and desired_goal, or set task.achieved_goal_indices, task.desired_goal_indices and "
    "task.tolerance"
)


def check(
    id: EnvLike, kwargs: dict[str, Any] | None = None, overrides: TaskOverrides | None = None
) -> list[Verdict]:
    """Test an environment. Whatever would stop `describe` or a run becomes a fault in the list."""
    return examine(id, kwargs, overrides)[0]


def examine(
    id: EnvLike, kwargs: dict[str, Any] | None, overrides: TaskOverrides | None
) -> tuple[list[Verdict], Description | None]:
    """As `check`, and the description if it got that far."""
    verdicts, description = [], None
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
        if description.has_time_limit:
            verdicts.append(Verdict("ok", f"time limit of {spec.max_episode_steps} steps"))
        if description.task:
            verdicts += _audit(description, episodes)
            verdicts += _movement(description, description.task, episodes)
        else:
            verdicts.append(Verdict("fault", NO_GOALS))
    except HerlError as error:
        verdicts.append(Verdict("fault", str(error)))
    return verdicts, description


@dataclass(frozen=True)
class _Played:
    """T steps of one episode."""

    states: State
    """[T + 1, ...]"""
    steps: list[Step]


def _play(description: Description, env: VectorEnv, seed: int, limit: int) -> _Played:
    random, first, steps = np.random.default_rng(seed), env.reset([seed]), []
    actions = random.uniform(-1, 1, (limit, description.spec.action_size))
    if description.may_be_real:
        actions = gently(description.spec, description.structure.servos, first, actions)
    for action in actions:
        env.send(action[None])
        steps.append(env.receive())
        if steps[-1].terminated[0] or steps[-1].truncated[0]:
            break
    return _Played(
        State(*map(np.concatenate, zip(first, *(step.reached for step in steps), strict=True))), steps
    )


def _seeding(episodes: Sequence[_Played], again: _Played) -> Verdict:
    first, second = (np.concatenate(each.states, axis=1)[: SHORT + 1] for each in (episodes[0], again))
    if (
        first.shape != second.shape
        or np.abs(first - second).max() > 1e-6 * np.ptp(first, axis=0).max() + 1e-9 * np.abs(first).max()
    ):
        return Verdict(
            "warning",
            "one seed gave two different episodes, so runs cannot be repeated. In reset, call "
            "super().reset(seed=seed), clear all state, and draw only from self.np_random",
        )
    starts = {np.concatenate(each.states, axis=1)[0].tobytes() for each in episodes}
    if len(starts) == 1:
        return Verdict("warning", "every seed gave the same start and goal. Draw them from self.np_random")
    return Verdict("ok", "a seed repeats its episode, also on a used instance")


def _audit(description: Description, episodes: Sequence[_Played]) -> Iterator[Verdict]:
    audit = Audit(description)
    for each in episodes:
        audit.add(Sample.of(each.states.desired_goal[:-1], 1 + np.arange(len(each.steps)), each.steps))
    complaints = audit.complaints()
    if "bonus" not in complaints:
        agreeing = audit.counts["steps"] - audit.counts["differing"]
        steps = f"{agreeing} of {audit.counts['steps']}" if audit.counts["differing"] else f"all {agreeing}"
        but = ", but for the noise" if description.goal_noise else ""
        yield Verdict("ok", f"stored and recomputed rewards agree in {steps} steps{but}")
    yield from (verdict for verdict in complaints.values() if verdict not in description.verdicts)


def _movement(description: Description, task: GoalTask, episodes: Sequence[_Played]) -> Iterator[Verdict]:
    paths = [task.embed(each.states.achieved_goal) for each in episodes]
    gaps = [
        distance(task.embed(each.states.desired_goal[0]), path[0])
        for each, path in zip(episodes, paths, strict=True)
    ]
    # Less than this is an object settling. Without a tolerance, the way to the goal gives the scale.
    least = 0.2 * description.tolerance if description.tolerance else 0.02 * np.mean(gaps)
    if description.goal_noise:
        # The noise is in the units of the goals, not of their embedding.
        reach = noise_reach(description.goal_noise, description.spec.goal_size)
        raw = [each.states.achieved_goal for each in episodes]
        paths = [
            path if distance(own, own.mean(0)).max() > reach else path[:1]
            for path, own in zip(paths, raw, strict=True)
        ]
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
    if sum(each.steps[0].success[0] == 1 for each in episodes) > len(episodes) / 2:
        yield Verdict(
            "warning", "most episodes begin at their goal. Draw goals further away, or tighten the tolerance"
        )
