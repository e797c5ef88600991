"""How goals end an episode."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from herl.core.types import Array
from herl.envs.probing.evidence import Evidence
from herl.envs.probing.task import GoalFunction, ProbedTask
from herl.errors import HerlError, require


def find_ending(
    evidence: Evidence, task: ProbedTask, shortfall: Array, is_sparse: bool
) -> tuple[ProbedTask, bool]:
    """Find the rule by which goals end an episode, and whether reaching one does."""
    count = len(evidence.transitions)
    ended = np.array([transition.terminated for transition in evidence.transitions])
    going_on = shortfall[:count][~ended].min(initial=shortfall.max())
    successes = shortfall[:count][ended & (shortfall[:count] < going_on)]
    function, verdicts = _own_ending(evidence, ended)
    at_goal = (evidence.achieved == evidence.goal).all(-1)
    on_success = evidence.overrides.ends_on_success
    if on_success is None:
        on_success = bool(verdicts[at_goal].all()) or len(successes) > 0
    if on_success and not verdicts[at_goal].all():
        require(
            is_sparse or len(successes),
            f"herl cannot tell which of the dense rewards of {evidence.spec.id} mean success. "
            "Give it a compute_terminated(achieved_goal, desired_goal, info).",
        )
        limit = shortfall.max() if is_sparse else successes.max() + going_on
        task = replace(task, ending_shortfall=float(limit / 2))
    elif on_success and is_sparse and np.array_equal(verdicts, shortfall == 0):
        # The same rule, without a call for each transition where compute_terminated takes no batches.
        task = replace(task, ending_shortfall=float(shortfall.max() / 2))
    elif function and evidence.overrides.ends_on_success is not False:
        evidence.adapt(function, verdicts)
        task = replace(task, compute_terminated=function)
    if (
        on_success
        or evidence.overrides.ends_on_success is False
        or going_on == 0
        or not is_sparse
        or function
    ):
        evidence.note("success ends an episode" if on_success else "success does not end an episode")
    else:
        evidence.note("no success was seen. If it ends an episode, set task.ends_on_success=true", "warning")
    explained = task.terminated(
        evidence.achieved[:count], evidence.goal[:count], evidence.extras_of(slice(count))
    )
    if (ended & ~explained).any():
        evidence.note("some episodes end for another reason, which stays terminal under any goal")
    return task, on_success


def _own_ending(evidence: Evidence, ended: Array) -> tuple[GoalFunction | None, Array]:
    """`compute_terminated` and its verdicts on the pairs, unless it is a stub or `step` ignores it."""
    if function := evidence.find("compute_terminated", evidence.goal_space):
        with suppress(HerlError):
            verdicts = function.one_by_one(evidence.achieved, evidence.goal, evidence.infos) > 0
            if verdicts.any() and ended[verdicts[: len(ended)]].all():
                return function, verdicts
    return None, np.zeros(len(evidence.goal), bool)
