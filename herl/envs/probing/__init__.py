"""Finding out how an unknown goal environment rewards and ends, by experiment on a spare instance."""

from contextlib import suppress
from dataclasses import replace

import gymnasium
import numpy as np

from herl.core.spec import Entry
from herl.envs.auditing import Audit, Sample
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.goal_wrappers import replaces_reward
from herl.envs.gym.host import begin_episode
from herl.envs.probing.endings import find_ending, find_tolerance
from herl.envs.probing.evidence import STEPS, Evidence, find_success_key
from herl.envs.probing.gentle import Spare
from herl.envs.probing.isolation import EXCLUSIVE, find_conflict, require_own_world
from herl.envs.probing.length import with_length, with_limit_of_class
from herl.envs.probing.observations import check_precision, find_leaks, holds_achieved_goal, thinned
from herl.envs.probing.playing import play_around, play_to_the_end
from herl.envs.probing.rewards import find_reward
from herl.envs.registry import user_code
from herl.errors import UserCodeError, require


def probe(
    description: Description, spare: Spare, twin: gymnasium.Env | None, overrides: TaskOverrides
) -> Description:
    """Complete a description. If there are goals, its task keeps `spare`, which must not be used again."""
    entries = description.spec.observation_entries
    description = _with_entries(description, tuple(map(thinned, entries)))
    _rule_out_harm(description, spare, twin)
    description = with_limit_of_class(description, spare)
    env = description.blueprint.wrap(spare)
    if description.spec.goal_size:
        description = _conclude(description, Evidence(description, env, overrides))
    else:
        description = _without_goals(description, env, overrides)
    description = _with_entries(description, entries)
    if description.may_be_real:
        text = (
            "it may be a real robot, so its random actions are gentle (task.simulated=true lifts that). "
            f"Probing took {spare.steps:,} steps and {spare.resets} resets"
        )
        description = replace(description, verdicts=(*description.verdicts, Verdict("ok", text)))
    # Gentle actions may have been too weak to show it.
    conflict = (
        None if description.single_instance else find_conflict(description, env, description.blueprint.twin())
    )
    if conflict == EXCLUSIVE or not description.task:
        _close(description, env)
    if conflict:
        verdict = Verdict("ok", f"{conflict}, so each gets a process of its own, whatever env.workers says")
        return replace(description, one_per_process=True, verdicts=(*description.verdicts, verdict))
    return description


def _rule_out_harm(description: Description, spare: Spare, twin: gymnasium.Env | None) -> None:
    """Allow random actions their whole range, unless a real robot may be behind the spare instance."""
    blueprint = description.blueprint
    if description.may_be_real:
        spare.try_resting(description.spec, blueprint.wrap(spare))
        return
    if not description.single_instance and find_conflict(description, blueprint.wrap(spare), twin):
        if twin:
            # Building or closing the twin may have spoilt what the two share.
            with suppress(Exception):
                spare.close()
            spare.env = blueprint.build()
        if not spare.overrides.simulated:
            require_own_world(description, blueprint.wrap(spare))
    spare.is_gentle = False


def _with_entries(description: Description, entries: tuple[Entry, ...]) -> Description:
    return replace(description, spec=replace(description.spec, observation_entries=entries))


def _close(description: Description, env: gymnasium.Env) -> None:
    """Make room for another instance. The task goes on calling the closed one's `compute_reward`."""
    spec, task = description.spec, description.task
    goal = begin_episode(spec, env, seed=0)[0].desired_goal[None]
    with user_code(f"Closing {spec.id}"):
        env.close()
    extras = {name: np.ones((1, *shape), dtype) for name, (_, shape, dtype) in description.columns.items()}
    try:
        if task:
            task.reward(goal, goal, extras)
    except UserCodeError as error:
        raise UserCodeError(
            f"{error}\nherl had closed this instance, because {EXCLUSIVE}. Make compute_reward use only its "
            "arguments, or build the environment yourself and give herl that instance."
        ) from error


def _without_goals(description: Description, env: gymnasium.Env, overrides: TaskOverrides) -> Description:
    require(
        not replaces_reward(overrides), "task.reward and task.tolerance need goals. Set the goal indices."
    )
    played = play_around(description.spec, env, STEPS // 6)
    if not description.spec.max_episode_steps:
        played += play_to_the_end(description.spec, env)
    description = with_length(description, played, bool(overrides.max_episode_steps))
    key = find_success_key(played, overrides)
    verdicts = (Verdict("ok", "no achieved_goal and desired_goal, so no hindsight"), _success_finding(key))
    return replace(description, success_key=key, verdicts=description.verdicts + verdicts)


def _conclude(description: Description, evidence: Evidence) -> Description:
    description = with_length(description, evidence.played, bool(evidence.overrides.max_episode_steps))
    if evidence.noise:
        evidence.note(f"the achieved goal has sensor noise of about {evidence.noise:.2g} in each coordinate")
    task, pairs = find_reward(evidence)
    task, ends_on_success = find_ending(evidence, task, pairs)
    tolerance = evidence.overrides.tolerance or find_tolerance(evidence, task, pairs)
    spec = replace(description.spec, blanked=find_leaks(evidence))
    check_precision(evidence, None if task.embedding else tolerance)
    description = replace(
        description,
        spec=spec,
        task=task,
        ends_on_success=ends_on_success,
        observation_holds_achieved_goal=holds_achieved_goal(evidence),
        success_key=evidence.success_key,
        tolerance=tolerance,
        goal_noise=evidence.noise,
        has_bonus=evidence.has_bonus,
        columns=evidence.columns,
    )
    verdicts = (*evidence.verdicts, _success_finding(evidence.success_key), *_faults(description, evidence))
    return replace(description, verdicts=description.verdicts + verdicts)


def _faults(description: Description, evidence: Evidence) -> list[Verdict]:
    """Those that the played transitions show, once the conclusions are held against them."""
    played, audit = slice(len(evidence.played)), Audit(description)
    audit.add(
        Sample(
            evidence.reached.achieved_goal[played],
            evidence.before.desired_goal[played],
            evidence.reward[played],
            evidence.terminated[played],
            evidence.success[played],
            evidence.number[played],
            {name: column[played] for name, column in evidence.extras.items()},
        )
    )
    return [verdict for verdict in audit.complaints().values() if verdict.level == "fault"]


def _success_finding(key: str | None) -> Verdict:
    missing = "no success rate can be shown. Put is_success in info, or set task.success_key"
    return Verdict("ok", f"info['{key}'] reports success") if key else Verdict("warning", missing)
