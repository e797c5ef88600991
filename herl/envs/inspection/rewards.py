"""How an environment rewards goals, how near a goal counts as reached, and whether that ends an episode."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from herl.core import Array, HerlError, InputError, require, suggest
from herl.envs.description import GOAL_MOVE, SUCCESS_KEYS
from herl.envs.inspection.evidence import Evidence
from herl.envs.inspection.observations import follows_goal
from herl.envs.inspection.statistics import best_threshold
from herl.envs.inspection.task import GoalFunction, ProbedTask, column_name, goal_method
from herl.envs.wrappers import replaces_reward
from herl.geometry import distance
from herl.tasks.corrections import Corrections, bonus_bounds, plausible_goals

MADE_UP_PAIRS = 600
OWN_REWARD = "or give herl a reward with task.tolerance or task.reward"
OWN_ENDING = "give it a compute_terminated(achieved_goal, desired_goal, info)"


class Pairs(NamedTuple):
    """P pairs of goals to try a function on: that of each transition, and then made-up hits and misses."""

    achieved: Array
    goal: Array
    infos: list[dict]
    rows: Array
    """[P] the row of the evidence that gave each pair its achieved goal and its `info`."""


class RewardProbe:
    """Finds the task of an environment, by calling its own functions on the evidence and on made-up goals.

    Call `find_reward`, `find_ending` and `find_tolerance` in that order.
    """

    pairs: Pairs
    task: ProbedTask

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.spare, self.play = evidence, evidence.spare, evidence.play
        self.achieved, self.goal = self.play.after.achieved_goal, self.play.before.desired_goal
        self.extras: dict[str, Array] = {}
        """[R, ...] the columns that training will store for the task."""

    def find_reward(self) -> None:
        spare, overrides, goals = self.spare, self.spare.overrides, self.evidence.goals
        function = self._find_function("compute_reward")
        if function is None:
            method = "compute_reward(achieved_goal, desired_goal, info)"
            raise InputError(f"{spare.id} has goals but no {method}. Add that method, {OWN_REWARD}.")
        rewards, at_achieved = self._try_reward(function)
        self._adapt(function, rewards, overrides.batched_reward)
        slowly = "is called one goal at a time, which is slower, because it gets batches wrong"
        spare.note(f"compute_reward {'takes batches' if function.batched else slowly}")
        at_goal = function(self.pairs.goal, self.pairs.goal, self._pair_extras())
        # A cost of the achieved place cancels in the first difference, and a goal's own prize in the second.
        by_achieved, by_goal = _has_two_levels(at_achieved - rewards), _has_two_levels(at_goal - rewards)
        # A rare event may change what seemed constant, so only a slow function is spared its second call.
        is_constant = np.ptp([at_goal, at_achieved]) == 0 and not function.info_keys and not function.batched
        radius = spare.description.reward_radius
        self.task = ProbedTask(
            function,
            is_sparse=by_achieved or by_goal,
            best_is_at_goal=by_goal and not by_achieved,
            best_reward=float(at_goal[0]) if is_constant else None,
            noise=self.evidence.noise,
            embedding=overrides.goal_embedding,
            is_made_by_herl=bool(radius or (overrides.tolerance and not overrides.reward)),
            reward_unit=float((at_goal - rewards)[: self.evidence.unplanted].max()),
            corrections=Corrections(-np.inf if overrides.ends_on_success is False else None),
        )
        farthest = float(self.task.distance(goals.all, goals.far_from(goals.all)).max())
        self._follow_moving_goal()
        self.task = replace(self.task, farthest=farthest, reward_range=self._find_range(rewards))

    def find_ending(self) -> bool:
        """Give the task its rule for ending episodes, and return whether reaching the goal ends one."""
        task, play, ended = self.task, self.play, self.play.terminated
        places = plausible_goals(self.achieved, self.goal, task.noise)
        shortfalls = np.array([task.shortfall(each, self.goal, self.extras) for each in places])
        pair_shortfalls = task.shortfall(self.pairs.achieved, self.pairs.goal, self._pair_extras())
        worst = float(pair_shortfalls.max())
        # An ending is a success if it is nearer than every step that went on, even allowing for noise.
        successes = ended & (shortfalls[0] < shortfalls.max(0)[~ended].min(initial=worst) - 1e-6 * worst)
        if play.success.any():
            successes &= play.success
        function, endings = self._own_ending()
        ends_at_goal = endings[(self.pairs.achieved == self.pairs.goal).all(-1)].all()
        given = self.spare.overrides.ends_on_success
        on_success = bool(ends_at_goal or successes.any()) if given is None else given
        follows_reward = np.array_equal(endings, pair_shortfalls < worst / 2)
        if on_success and task.is_sparse and (follows_reward or not ends_at_goal):
            # If compute_terminated has this rule too, it need not be called for each transition.
            task = replace(task, ending_shortfall=worst / 2)
        elif on_success and not ends_at_goal:
            cause = f"herl cannot tell which of the dense rewards of {self.spare.id} mean success"
            require(successes.any(), f"{cause}. To say so, {OWN_ENDING}.")
            successes |= ended & play.success
            threshold = best_threshold(shortfalls[0, successes], shortfalls[0, ~ended])
            task = replace(task, ending_shortfall=threshold)
        elif function and given is not False:
            self._adapt(function, endings)
            task = replace(task, compute_terminated=function)
        at_goal = shortfalls[0] <= (worst / 2 if task.is_sparse else 0)
        went_on = (play.success if self.evidence.success_key else at_goal) & ~ended & ~play.truncated
        if on_success or given is False or function or went_on.any():
            self.spare.note("success ends an episode" if on_success else "success does not end an episode")
        else:
            fix = "set task.ends_on_success=true" if task.is_sparse else OWN_ENDING
            text = f"no success was seen, so it is unknown whether one ends an episode. If it does, {fix}"
            self.spare.note(text, "warning")
        explained = np.any([task.terminated(each, self.goal, self.extras) for each in places], axis=0)
        if (ended & ~explained).any():
            self.spare.note("some episodes end for another reason, which stays terminal under any goal")
        self.task = task
        return on_success

    def find_tolerance(self) -> float | None:
        """The distance that separates hits from misses, by a sparse reward or else by what steps report."""
        task, pairs, made_up = self.task, self.pairs, slice(len(self.play), None)
        if task.is_sparse:
            gaps = distance(task.embed(pairs.achieved), task.embed(pairs.goal))[made_up]
            shortfall = task.shortfall(pairs.achieved, pairs.goal, self._pair_extras())[made_up]
            hit = shortfall < shortfall.max() / 2
        else:
            gaps, hit = distance(task.embed(self.achieved), task.embed(self.goal)), self.play.success
            if not self.evidence.success_key:
                hit = self.play.terminated & task.terminated(self.achieved, self.goal, self.extras)
        if hit.all() or not gaps[hit].any():
            return None
        tolerance = best_threshold(gaps[hit], gaps[~hit])
        inside = gaps <= tolerance
        if task.is_sparse:
            return tolerance
        # Reports of success may have another cause, so trust them only if they surround the threshold.
        near_hits, near_misses = gaps[hit & inside] > tolerance / 2, gaps[~hit & ~inside] < 2 * tolerance
        return tolerance if near_hits.any() and near_misses.any() and hit[inside].mean() > 0.5 else None

    def _find_function(self, name: str) -> GoalFunction | None:
        """The environment's method of this name, set up to take its goals in the form that it expects."""
        env = self.spare.env
        if not (method := goal_method(env, name)):
            return None
        space: Any = env.observation_space
        space = space.spaces.get("desired_goal") if isinstance(space, spaces.Dict) else None
        is_own_form = space is not None and spaces.flatdim(space) == self.spare.spec.goal_size
        if not is_own_form or (name == "compute_reward" and replaces_reward(self.spare.overrides)):
            space = None
        function = GoalFunction(f"{name} of {self.spare.id}", method, space)
        for needs_batches in False, True:
            function.needs_batches = needs_batches
            with suppress(HerlError):
                function.one_by_one(self.achieved[:1], self.play.after.desired_goal[:1], self.play.infos[:1])
                return function
        # It fails either way, and the next call shows the error of the plain way.
        return GoalFunction(function.name, method, space)

    def _try_reward(self, function: GoalFunction) -> tuple[Array, Array]:
        """Make the pairs. Returns their rewards [P], and their rewards [P] with the goal at the agent."""
        self.spare.reset([0])
        far = self.evidence.goals.far_from(self.achieved)
        hit, miss = (function.one_by_one(self.achieved, at, self.play.infos) for at in (self.achieved, far))
        # A task may score only some of its steps, such as the last.
        scored = np.flatnonzero(~np.isclose(hit, miss, rtol=1e-9, atol=0))
        self.pairs = achieved, goal, infos, rows = self._make_pairs(scored if len(scored) else len(hit))
        rewards = function.one_by_one(achieved, goal, infos)
        require(np.isfinite([*rewards, *hit]).all(), f"{function.name} gives NaN or infinity for some goals.")
        self.spare.reset([1])
        require(
            np.allclose(function.one_by_one(achieved[::-1], goal[::-1], infos[::-1])[::-1], rewards, atol=0),
            f"{function.name} is stateful: it gives different rewards for the same arguments, so stored "
            f"steps cannot be scored against other goals. Make it use only its arguments, {OWN_REWARD}.",
        )
        require(
            not np.allclose(hit[rows], rewards, rtol=1e-9, atol=0),
            f"{function.name} gave the same reward at the goal as away from it, so hindsight has nothing "
            f"to teach. Compute it from its two goals, not from self or info, {OWN_REWARD}.",
        )
        return rewards, hit[rows]

    def _make_pairs(self, sources: Array | int) -> Pairs:
        """Made-up goals lie near the achieved goals of the rows `sources`. Every tenth is an exact hit."""
        random, goals, infos = np.random.default_rng(0), self.evidence.goals, self.play.infos
        rows, others = random.choice(sources, MADE_UP_PAIRS), random.choice(goals.all, MADE_UP_PAIRS)
        share = np.minimum(10 ** random.uniform(-3, 0.3, (MADE_UP_PAIRS, 1)), 1)
        share[::10] = 0
        made_up = goals.between(self.achieved[rows], others, share)
        goal = np.concatenate([self.play.after.desired_goal, made_up])
        rows = np.concatenate([np.arange(len(infos)), rows])
        return Pairs(self.achieved[rows], goal, [infos[row] for row in rows], rows)

    def _pair_extras(self, part: slice = slice(None)) -> dict[str, Array]:
        return {name: column[self.pairs.rows[part]] for name, column in self.extras.items()}

    def _adapt(self, function: GoalFunction, values: Array, batched: bool | None = None) -> None:
        """Store the fields of `info` that a function reads, and give it batches if it gets `values` [P]."""
        achieved, goal, infos, _ = self.pairs
        read, given = set[str](), self.spare.overrides.info_keys
        function.one_by_one(achieved, goal, infos, read)
        known = {key for info in infos for key in info}
        function.info_keys = sorted(read & known) if given is None else list(given)
        for key in function.info_keys:
            require(key in known, f"task.info_keys names '{key}', which no info had. {suggest(key, known)}")
            column = self._store_field(key).reshape(len(self.play), -1).astype(float)
            is_success = key in (*SUCCESS_KEYS, self.evidence.success_key)
            require(
                key not in read or not (is_success or follows_goal(self.evidence, column).any()),
                f"{function.name} reads info['{key}'], which belongs to the episode's own goal, so it is "
                "wrong for a relabelled one. Compute it from the two goals that the method is given.",
            )

        def agrees(part: slice) -> bool:
            with suppress(HerlError):
                found, wanted = function(achieved[part], goal[part], self._pair_extras(part)), values[part]
                margin = 1e-6 * np.ptp(values.astype(float))
                return found.shape == wanted.shape and np.allclose(found, wanted, atol=margin)
            return False

        cause = f"{function.name} needs more of info than the fields {function.info_keys}"
        advice = "List them in task.info_keys, and give each a value in every step."
        require(not known or agrees(slice(None)), f"{cause}. {advice}")
        function.batched = True
        # A function that reduces over the wrong axis can still fit a batch that is as long as a goal.
        parts = slice(None), slice(-2, None), slice(-max(goal.shape[1], 2), None)
        function.batched = all(map(agrees, parts)) if batched is None else batched

    def _store_field(self, key: str) -> Array:
        seen = [np.asarray(info[key]) for info in self.play.infos if key in info]
        require(
            all(value.dtype.kind in "biuf" and value.shape == seen[0].shape for value in seen),
            f"The reward or ending of {self.spare.id} reads info['{key}'], which herl can store only as a "
            "number or an array of one shape.",
        )
        if column_name(key) not in self.extras:
            self.spare.note(f"info['{key}'] is stored, because relabelling needs it")
        column = np.array([info.get(key, np.zeros_like(seen[0])) for info in self.play.infos])
        self._store(column_name(key), key, column)
        return column

    def _store(self, name: str, key: str, column: Array) -> None:
        self.extras[name], form = column, (key, column.shape[1:], str(column.dtype))
        self.spare.update(columns={**self.spare.description.columns, name: form})

    def _follow_moving_goal(self) -> None:
        """If `step` scores a moving goal at its new place, store both places with each transition."""
        goals = self.goal, self.play.after.desired_goal
        if not np.array_equal(*goals):
            self.spare.note("the goal moves during an episode")
            errors = [self.play.reward - self.task.reward(self.achieved, each, self.extras) for each in goals]
            if errors[1].std() < errors[0].std():
                self._store(GOAL_MOVE, GOAL_MOVE, np.stack(goals, axis=1))

    def _find_range(self, rewards: Array) -> tuple[float, float] | None:
        """The reward's range, if the pairs' rewards [P] have two values and `step` adds no bonus to them."""
        task, arguments = self.task, (self.achieved, self.goal, self.extras)
        least, most = bonus_bounds(task, *arguments, self.play.reward, task.noise)
        # The margin allows for environments that work in float32.
        margin = 1e-4 * np.ptp(rewards)
        hit = (task.shortfall(*arguments) < margin) & task.is_sparse
        self._require_goal_free_bonus(least, most, margin, hit)
        # Adding 0 turns -0.0 into 0.0.
        low, high, has_two = rewards.min() + 0, rewards.max() + 0, len(np.unique(rewards)) == 2
        seen = f"{low:.3g} or {high:.3g}" if has_two else f"seen from {low:.3g} to {high:.3g}"
        self.spare.note(f"{'sparse' if task.is_sparse else 'dense'} reward: {seen}")
        if has_bonus := least.max() > margin or most.min() < -margin:
            self.spare.update(has_bonus=True)
            self.spare.note(
                f"step adds {most.min() + 0:.3g} to {least.max() + 0:.3g} to the value of compute_reward. "
                "Relabelling keeps that part, so it must not depend on the goal"
            )
        if given := self.spare.overrides.reward_range:
            return given[0], given[1]
        return (float(low), float(high)) if has_two and not has_bonus else None

    def _require_goal_free_bonus(self, least: Array, most: Array, margin: float, hit: Array) -> None:
        """Refuse a bonus, between `least` [R] and `most` [R], that differs between repeats or with a hit."""
        change = max((least[rows].max() - most[rows].min() for rows in self.evidence.repeats), default=0)
        is_known = most - least <= margin
        bonus, hit = least[is_known], hit[is_known]
        if hit.any() and not hit.all() and max(np.ptp(bonus[hit]), np.ptp(bonus[~hit])) <= margin:
            change = max(change, np.ptp(bonus))
        require(
            change <= 10 * margin,
            f"The step of {self.spare.id} adds a part to compute_reward that changes with the goal, by up to "
            f"{change:.3g}, so relabelled rewards would be wrong. Move any bonus, shaping or scaling into "
            "compute_reward. If the cause is a sensor's noise or delay, score the observed goals in step, "
            f"{OWN_REWARD}.",
        )

    def _own_ending(self) -> tuple[GoalFunction | None, Array]:
        """`compute_terminated` and its answers [P] to the pairs, unless it is a stub or `step` ignores it."""
        if function := self._find_function("compute_terminated"):
            with suppress(HerlError):
                endings = function.one_by_one(self.pairs.achieved, self.pairs.goal, self.pairs.infos) > 0
                goal, must_end = self.play.after.desired_goal, endings[: len(self.play)].copy()
                for each in plausible_goals(self.achieved, goal, self.task.noise)[1:]:
                    must_end &= function.one_by_one(each, goal, self.play.infos) > 0
                if endings.any() and self.play.terminated[must_end].all():
                    return function, endings
        return None, np.zeros(len(self.pairs.goal), bool)


def _has_two_levels(shortfall: Array) -> bool:
    return bool(np.minimum(np.abs(shortfall), shortfall.max() - shortfall).max() < 1e-5 * shortfall.max())
