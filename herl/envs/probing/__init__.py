"""Finding out how an unknown goal environment rewards and ends, by experiment on a spare instance."""

from dataclasses import replace

import gymnasium
import numpy as np

from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.goal_wrappers import replaces_reward
from herl.envs.probing.endings import find_ending
from herl.envs.probing.evidence import STEPS, Evidence
from herl.envs.probing.observations import holds_achieved_goal, look_for_leaks
from herl.envs.probing.playing import Transition, play_around
from herl.envs.probing.rewards import compare_with_steps, find_reward
from herl.errors import require
from herl.geometry import distance

SUCCESS_KEYS = ("is_success", "success")


def probe(description: Description, env: gymnasium.Env, overrides: TaskOverrides) -> Description:
    """Complete a description. If there are goals, its task keeps `env`, which must not be used again."""
    if description.spec.goal_size:
        return _conclude(description, Evidence(description, env, overrides))
    require(
        not replaces_reward(overrides), "task.reward and task.tolerance need goals. Set the goal indices."
    )
    played = play_around(description.spec, env, STEPS // 6)
    key, ends_early = _success_key(played, overrides), any(each.terminated for each in played)
    env.close()
    verdicts = (Verdict("ok", "no achieved_goal and desired_goal, so no hindsight"), _success_finding(key))
    return replace(description, success_key=key, ends_early=ends_early, verdicts=verdicts)


def _conclude(description: Description, evidence: Evidence) -> Description:
    task = find_reward(evidence)
    shortfall = task.shortfall(evidence.achieved, evidence.goal, evidence.extras).round(6)
    is_sparse = len(np.unique(shortfall)) == 2
    task = compare_with_steps(evidence, task, shortfall, is_sparse)
    task, ends_on_success = find_ending(evidence, task, shortfall, is_sparse)
    tolerance = evidence.overrides.tolerance
    if is_sparse and tolerance is None:
        rewarded = shortfall == shortfall.min()
        tolerance = float(distance(task.embed(evidence.achieved), task.embed(evidence.goal))[rewarded].max())
    look_for_leaks(evidence)
    holds_goal, success_key = (
        holds_achieved_goal(evidence),
        _success_key(evidence.transitions, evidence.overrides),
    )
    return replace(
        description,
        task=task,
        ends_on_success=ends_on_success,
        ends_early=any(each.terminated for each in evidence.played),
        observation_holds_achieved_goal=holds_goal,
        success_key=success_key,
        tolerance=tolerance or None,
        columns=evidence.columns,
        verdicts=(*evidence.verdicts, _success_finding(success_key)),
    )


def _success_key(transitions: list[Transition], overrides: TaskOverrides) -> str | None:
    seen = (key for key in SUCCESS_KEYS if any(key in transition.info for transition in transitions))
    return overrides.success_key or next(seen, None)


def _success_finding(key: str | None) -> Verdict:
    missing = "no success rate can be shown. Put is_success in info, or set task.success_key"
    return Verdict("ok", f"info['{key}'] reports success") if key else Verdict("warning", missing)
