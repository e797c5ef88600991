"""`herl check`: whether an environment is fit for hindsight, by probing it and testing fresh episodes."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from herl.core import Array, GoalTask, HerlError, VectorEnv
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.inspection.auditing import Audit
from herl.envs.inspection.describing import describe
from herl.envs.inspection.playing import LONG, SHORT, Play, gently, play_episode, random_actions
from herl.envs.registry import EnvLike
from herl.envs.vector import make_vector_env
from herl.geometry import distance
from herl.tasks.corrections import noise_reach

EPISODES = 20
FIRST_SEED = 10_000
"""Far above the seeds from which probing drew its conclusions."""
NO_GOALS = (
    "without goals it trains only with goals=none. For hindsight, return a dict with the keys observation, "
    "achieved_goal and desired_goal, or set task.achieved_goal_indices, task.desired_goal_indices and "
    "task.tolerance"
)


class Report(list[Verdict]):
    """The verdicts of `check`, with the environment's description if probing got that far."""

    description: Description | None = None


def check(id: EnvLike, kwargs: dict | None = None, overrides: TaskOverrides | None = None) -> Report:
    """Test an environment. Whatever would stop `describe` or a run becomes a fault in the list."""
    report = Report()
    try:
        report.description = description = describe(id, kwargs, overrides)
        spec = description.spec
        sizes = f"observation {spec.observation_size}, goal {spec.goal_size}, action {spec.action_size}"
        report += [Verdict("ok", f"sizes: {sizes}"), *description.verdicts]
        with closing(make_vector_env(description, 1, backend="gymnasium", workers=0)) as env:
            episodes = [_play(description, env, n, LONG if n < 3 else SHORT) for n in range(EPISODES)]
            report.append(_seeding(episodes, again=_play(description, env, 0, SHORT)))
        if description.has_time_limit:
            report.append(Verdict("ok", f"time limit of {spec.max_episode_steps} steps"))
        if description.task:
            report += _rewards(description, episodes)
            report += _movement(description, description.task, episodes)
        else:
            report.append(Verdict("fault", NO_GOALS))
    except HerlError as error:
        report.append(Verdict("fault", str(error)))
    return report


def _play(description: Description, env: VectorEnv, index: int, steps: int) -> Play:
    start, actions = env.reset([FIRST_SEED + index]), random_actions(env.spec, FIRST_SEED + index, steps)
    if description.may_be_real:
        actions = gently(env.spec, description.structure.servos, start, actions)
    return play_episode(env, start, actions)


def _seeding(episodes: Sequence[Play], again: Play) -> Verdict:
    first, second = np.hstack(episodes[0][:SHORT].states), np.hstack(again.states)
    rounding = 1e-6 * np.ptp(first, axis=0).max() + 1e-9 * np.abs(first).max()
    if first.shape != second.shape or np.abs(first - second).max() > rounding:
        return Verdict(
            "warning",
            "one seed gave two different episodes, so runs cannot be repeated. In reset, call "
            "super().reset(seed=seed), clear all state, and draw only from self.np_random",
        )
    if len({np.hstack(each.first).tobytes() for each in episodes}) == 1:
        return Verdict("warning", "every seed gave the same start and goal. Draw them from self.np_random")
    return Verdict("ok", "a seed repeats its episode, also on a used instance")


def _rewards(description: Description, episodes: Sequence[Play]) -> Iterator[Verdict]:
    audit = Audit(description)
    for episode in episodes:
        audit.add(episode)
    complaints, steps, differing = audit.complaints(), audit.counts["steps"], audit.counts["differing"]
    if "bonus" not in complaints:
        share = f"{steps - differing} of {steps}" if differing else f"all {steps}"
        but = ", apart from the noise" if description.goal_noise else ""
        yield Verdict("ok", f"stored and recomputed rewards agree in {share} steps{but}")
    yield from (verdict for verdict in complaints.values() if verdict not in description.verdicts)


def _movement(description: Description, task: GoalTask, episodes: Sequence[Play]) -> Iterator[Verdict]:
    _, starts, goals = Play.join(episodes).first
    # Less than this is an object settling. Without a tolerance, the distance to the goal gives the scale.
    least = 0.2 * (description.tolerance or 0.1 * distance(task.embed(goals), task.embed(starts)).mean())
    reach = noise_reach(description.goal_noise, description.spec.goal_size)

    def has_moved(path: Array) -> bool:
        # The noise is in the units of the goals [T, G], not in those of their embedding.
        is_noise = reach and distance(path, path.mean(0)).max() <= reach
        return not is_noise and distance(task.embed(path), task.embed(path[:1])).max() > least

    moved = sum(has_moved(each.states.achieved_goal) for each in episodes)
    text = f"random play moves the achieved goal in {moved} of {len(episodes)} episodes"
    if moved > len(episodes) / 4:
        yield Verdict("ok", text)
    elif not description.structure.arm:
        text += ", and hindsight learns only from those. Start nearer to the object, or use replay.relay=true"
        yield Verdict("warning", text if description.structure.effector else f"{text} with task.effector")
    if sum(each.success[0] for each in episodes) > len(episodes) / 2:
        text = "most episodes begin at their goal. Draw goals further away, or tighten the tolerance"
        yield Verdict("warning", text)
