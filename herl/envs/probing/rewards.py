"""How an environment rewards."""

from dataclasses import replace

import numpy as np

from herl.core.types import Array
from herl.envs.description import GOAL_MOVE
from herl.envs.goal_wrappers import makes_reward
from herl.envs.gym.host import begin_episode
from herl.envs.probing.evidence import Evidence
from herl.envs.probing.functions import Pairs, adapt, fields_read, find_function, make_pairs
from herl.envs.probing.task import GoalFunction, ProbedTask
from herl.errors import InputError, require
from herl.tasks.corrections import Corrections
from herl.tasks.noise import bonus_bounds

OWN_REWARD = "or give herl a reward with task.tolerance or task.reward"


def find_reward(evidence: Evidence) -> tuple[ProbedTask, Pairs]:
    """The task without its endings, and pairs of goals to try it on."""
    function = find_function(evidence, "compute_reward")
    if function is None or not function.takes_goals:
        raise InputError(
            f"{evidence.spec.id} has goals but no compute_reward(achieved_goal, desired_goal, info). "
            f"Add that method, {OWN_REWARD}."
        )
    pairs, values, at_achieved = _try_out(evidence, function)
    adapt(evidence, function, pairs, values, evidence.overrides.batched_reward)
    evidence.note(
        "compute_reward takes batches"
        if function.batched
        else "compute_reward is called one goal at a time, which is slower: it fails or errs on a batch"
    )
    # A cost of the place that was reached cancels against the first, a prize that varies by goal the second.
    at_goal = function(pairs.goal, pairs.goal, pairs.extras(evidence))
    by_achieved, by_goal = (_has_two_levels(best - values) for best in (at_achieved, at_goal))
    # Only a slow function is spared its second call, since a rare event may change what seemed constant.
    is_constant = np.ptp([at_goal, at_achieved]) == 0 and not function.info_keys and not function.batched
    task = ProbedTask(
        function,
        is_sparse=by_achieved or by_goal,
        best_is_at_goal=by_goal and not by_achieved,
        best_reward=float(at_goal[0]) if is_constant else None,
        noise=evidence.noise,
        embedding=evidence.overrides.goal_embedding,
        is_made_by_herl=makes_reward(evidence.overrides),
        corrections=Corrections(-np.inf if evidence.overrides.ends_on_success is False else None),
    )
    farthest = task.distance(evidence.goals.seen, evidence.goals.far_from(evidence.goals.seen)).max()
    return _compare_with_steps(evidence, replace(task, farthest=float(farthest)), values), pairs


def _try_out(evidence: Evidence, function: GoalFunction) -> tuple[Pairs, Array, Array]:
    """Pairs, their rewards [P], and the rewards [P] with their achieved goals for goals."""
    achieved, infos = evidence.reached.achieved_goal, evidence.infos
    begin_episode(evidence.spec, evidence.env, seed=0)
    hit, miss = (
        function.one_by_one(achieved, goal, infos) for goal in (achieved, evidence.goals.far_from(achieved))
    )
    # A task may judge only some of its steps, such as the last.
    judged = np.flatnonzero(~np.isclose(hit, miss, rtol=1e-9, atol=0))
    pairs = make_pairs(evidence, judged if len(judged) else np.arange(len(achieved)))
    values = function.one_by_one(*pairs[1:])
    require(
        np.isfinite(values).all() and np.isfinite(hit).all(),
        f"{function.name} gives NaN or infinity for some goals.",
    )
    begin_episode(evidence.spec, evidence.env, seed=1)
    require(
        np.allclose(
            function.one_by_one(pairs.achieved[::-1], pairs.goal[::-1], pairs.infos[::-1])[::-1],
            values,
            atol=0,
        ),
        f"{function.name} is stateful: it gives different rewards for the same arguments, so stored "
        f"steps cannot be scored against other goals. Make it use only its arguments, {OWN_REWARD}.",
    )
    if np.allclose(hit[pairs.rows], values, rtol=1e-9, atol=0):
        fields = ", ".join(f"info['{key}']" for key in fields_read(function, pairs)) or "info"
        raise InputError(
            f"{function.name} gave the same reward at the goal as away from it, so hindsight has nothing to "
            f"teach. Compute it from its two goals, not from self or {fields}, {OWN_REWARD}."
        )
    return pairs, values, hit[pairs.rows]


def _has_two_levels(shortfall: Array) -> bool:
    return bool(np.minimum(np.abs(shortfall), shortfall.max() - shortfall).max() < 1e-5 * shortfall.max())


def _compare_with_steps(evidence: Evidence, task: ProbedTask, values: Array) -> ProbedTask:
    """Find the reward's range, what `step` adds to it, and against which goal it scores a moving one."""
    achieved, old, new = (
        evidence.reached.achieved_goal,
        evidence.before.desired_goal,
        evidence.reached.desired_goal,
    )
    if not np.array_equal(old, new):
        evidence.note("the goal moves during an episode")
        errors = [
            np.std(evidence.reward - task.reward(achieved, goal, evidence.extras)) for goal in (new, old)
        ]
        if errors[0] < errors[1]:
            evidence.columns[GOAL_MOVE] = (GOAL_MOVE, (2, evidence.spec.goal_size), "float64")
            evidence.extras[GOAL_MOVE] = np.stack([old, new], axis=1)
    least, most = bonus_bounds(task, achieved, old, evidence.extras, evidence.reward, task.noise)
    # The margin allows for environments that work in float32.
    margin = 1e-4 * np.ptp(values)
    hit = task.shortfall(achieved, old, evidence.extras) < margin
    _require_goal_free(evidence, least, most, margin, hit & task.is_sparse)
    levels = np.unique(values)
    low, high = f"{levels[0] + 0:.3g}", f"{levels[-1] + 0:.3g}"
    seen = f"{low} or {high}" if len(levels) == 2 else f"seen from {low} to {high}"
    evidence.note(f"{'sparse' if task.is_sparse else 'dense'} reward: {seen}")
    evidence.has_bonus = bool(least.max() > margin or most.min() < -margin)
    if evidence.has_bonus:
        evidence.note(
            f"step adds {most.min() + 0:.3g} to {least.max() + 0:.3g} to compute_reward; "
            "relabelling keeps that part, which must not depend on the goal"
        )
    bounds = (float(levels[0]), float(levels[-1])) if len(levels) == 2 and not evidence.has_bonus else None
    given = evidence.overrides.reward_range
    return replace(task, bounds=(given[0], given[1]) if given else bounds)


def _require_goal_free(evidence: Evidence, least: Array, most: Array, margin: float, hit: Array) -> None:
    """Refuse a bonus, between `least` [R] and `most` [R], that differs between repeats or follows success."""
    change = max((least[rows].max() - most[rows].min() for rows in evidence.repeats), default=0)
    bonus, hit = least[is_known := most - least <= margin], hit[is_known]
    if hit.any() and not hit.all() and max(np.ptp(bonus[hit]), np.ptp(bonus[~hit])) <= margin:
        change = max(change, np.ptp(bonus))
    require(
        change <= 10 * margin,
        f"The step of {evidence.spec.id} adds a part to compute_reward that changes with the goal, by up to "
        f"{change:.3g}, so relabelled rewards would be wrong. Move any bonus, shaping or scaling into "
        f"compute_reward. If the cause is a sensor's noise or delay, score the observed goals in step, "
        f"{OWN_REWARD}.",
    )
