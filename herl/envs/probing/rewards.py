"""How an environment rewards."""

from dataclasses import replace

import numpy as np

from herl.core.types import Array
from herl.envs.description import GOAL_MOVE
from herl.envs.goal_wrappers import replaces_reward
from herl.envs.gym.host import begin_episode
from herl.envs.probing.evidence import Evidence
from herl.envs.probing.task import ProbedTask
from herl.errors import InputError, require

OWN_REWARD = "or give herl a reward with task.tolerance or task.reward"


def find_reward(evidence: Evidence) -> ProbedTask:
    function = evidence.find(
        "compute_reward", None if replaces_reward(evidence.overrides) else evidence.goal_space
    )
    if function is None:
        raise InputError(
            f"{evidence.spec.id} has goals but no compute_reward(achieved_goal, desired_goal, info). "
            f"Add that method, {OWN_REWARD}."
        )
    values = function.one_by_one(evidence.achieved, evidence.goal, evidence.infos)
    require(np.isfinite(values).all(), f"{function.name} gives NaN or infinity for some goals.")
    begin_episode(evidence.spec, evidence.env, seed=1)
    require(
        np.allclose(
            function.one_by_one(evidence.achieved[::-1], evidence.goal[::-1], evidence.infos[::-1])[::-1],
            values,
        ),
        f"{function.name} is stateful: it gives different rewards for the same arguments, so stored "
        f"steps cannot be scored against other goals. Make it use only its arguments, {OWN_REWARD}.",
    )
    best = function.one_by_one(evidence.goal, evidence.goal, evidence.infos)
    require(
        not np.allclose(best, values, rtol=1e-9, atol=0),
        f"{function.name} gave the same reward at the goal as away from it, so hindsight has nothing to "
        f"teach. Compute it from its two goals, not from self or info, {OWN_REWARD}.",
    )
    evidence.adapt(function, values, evidence.overrides.batched_reward)
    evidence.note(
        "compute_reward takes batches"
        if function.batched
        else "compute_reward is called one goal at a time, which is slower: it fails or errs on a batch"
    )
    best_reward = float(best[0]) if np.ptp(best) == 0 and not function.info_keys else None
    return ProbedTask(function, best_reward=best_reward, embedding=evidence.overrides.goal_embedding)


def compare_with_steps(evidence: Evidence, task: ProbedTask, shortfall: Array, is_sparse: bool) -> ProbedTask:
    """Find the reward's range, what `step` adds to it, and against which goal it scores a moving one."""
    count = len(evidence.transitions)
    stored, extras = (
        np.array([transition.reward for transition in evidence.transitions]),
        evidence.extras_of(slice(count)),
    )
    values = task.reward(evidence.achieved, evidence.goal, evidence.extras)
    old = task.reward(evidence.achieved[:count], evidence.before.desired_goal, extras)
    scores_new_goal = False
    if not np.allclose(evidence.before.desired_goal, evidence.reached.desired_goal):
        scores_new_goal = bool(np.std(stored - values[:count]) < np.std(stored - old))
        evidence.note("the goal moves during an episode")
    if scores_new_goal:
        evidence.columns[GOAL_MOVE] = (GOAL_MOVE, (2, evidence.spec.goal_size), "float64")
    else:
        shortfall = task.shortfall(evidence.achieved[:count], evidence.before.desired_goal, extras).round(6)
    omitted = stored - (values[:count] if scores_new_goal else old)
    # The margin allows for environments that work in float32.
    margin = 1e-4 * np.ptp(values)
    _require_goal_free(evidence, omitted, margin, hit=(shortfall[:count] == 0) & is_sparse)
    levels = np.unique(values)
    low, high = f"{levels[0] + 0:.3g}", f"{levels[-1] + 0:.3g}"
    seen = f"{low} or {high}" if len(levels) == 2 else f"seen from {low} to {high}"
    evidence.note(f"{'sparse' if is_sparse else 'dense'} reward: {seen}")
    bounds = (float(levels[0]), float(levels[-1])) if len(levels) == 2 else None
    if np.abs(omitted).max() > margin:
        bounds = None
        evidence.note(
            f"step adds {omitted.min() + 0:.3g} to {omitted.max() + 0:.3g} to compute_reward; "
            "relabelling keeps that part, which must not depend on the goal"
        )
    given = evidence.overrides.reward_range
    return replace(task, reward_range=(given[0], given[1]) if given else bounds)


def _require_goal_free(evidence: Evidence, omitted: Array, margin: float, hit: Array) -> None:
    """Refuse a part of `step`'s reward that differs between repeats of a step, or follows success."""
    steps = np.concatenate([*evidence.before[:2], *evidence.reached[:2]], axis=1)[len(evidence.played) :]
    repeats = (steps[:, None] == steps[None]).all(-1)
    planted = omitted[len(evidence.played) :]
    change = np.abs(planted[:, None] - planted[None])[repeats].max(initial=0)
    if hit.any() and not hit.all() and max(np.ptp(omitted[hit]), np.ptp(omitted[~hit])) <= margin:
        change = max(change, np.ptp(omitted))
    require(
        change <= 10 * margin,
        f"The step of {evidence.spec.id} adds a part to compute_reward that changes with the goal, by up to "
        f"{change:.3g}, so relabelled rewards would be wrong. Move any bonus, shaping or scaling into "
        f"compute_reward, {OWN_REWARD}.",
    )
