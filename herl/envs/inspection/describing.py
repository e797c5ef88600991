"""Building one instance of an environment, and describing it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np
from gymnasium import Env
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core import Entry, EnvSpec
from herl.core.machine import has_display
from herl.envs import registry
from herl.envs.description import Description, TaskOverrides
from herl.envs.inspection import evidence, observations, safety
from herl.envs.inspection.auditing import Audit
from herl.envs.inspection.layout import find_layout
from herl.envs.inspection.playing import Play, Spare, given_servos
from herl.envs.inspection.rewards import RewardProbe
from herl.envs.registry import Blueprint, EnvLike
from herl.envs.robotics import describe_robot, is_known_robot
from herl.envs.spaces import mark_training_only, read_spec
from herl.envs.wrappers import Borrowed, apply_hooks, replaces_reward, sparse_reward, time_limits
from herl.errors import InputError, RunError, UserCodeError, require, user_code
from herl.structure import Chain, TaskStructure

MOST_PIXELS = 4096
QUICK_STEP_SECONDS = 150e-6


def describe(id: EnvLike, kwargs: dict | None = None, overrides: TaskOverrides | None = None) -> Description:
    """Build one instance of an environment and find out what training on it needs to know.

    Args:
        id: A Gymnasium id, with a `module:` prefix if that module registers it; "module:Name" of a class or
            factory; a class or factory itself; or a live instance, which is then the only one used.
        kwargs: Arguments for the environment. Among them, `max_episode_steps` sets the time limit.
        overrides: Facts to use instead of finding them out, and hooks that give goals to a plain environment.
    """
    blueprint, overrides = make_blueprint(id, dict(kwargs or {}), overrides or TaskOverrides())
    env = blueprint.build()
    try:
        if not is_known_robot(env, overrides):
            blueprint, env, twin = with_twin(blueprint, env)
            return _probe(blueprint, env, twin, overrides)
        description = outline(blueprint, env, read_spec(blueprint.id, env, overrides), overrides)
        description = describe_robot(with_registered_limit(description, env), env.unwrapped)
        holds_goal = overrides.observation_holds_achieved_goal is not False
        return with_structure(replace(description, observation_holds_achieved_goal=holds_goal), overrides)
    except BaseException:
        env.close()
        raise


def make_blueprint(id: EnvLike, kwargs: dict, overrides: TaskOverrides) -> tuple[Blueprint, TaskOverrides]:
    """How to build the environment, and the overrides with any time limit that was among `kwargs`."""
    if (limit := kwargs.get("max_episode_steps")) is not None:
        is_whole = isinstance(limit, Real) and not isinstance(limit, bool) and limit % 1 == 0
        text = f"env.kwargs.max_episode_steps must be a whole number above 0, not {limit}."
        require(is_whole and limit >= 1, text)
        advice = "env.kwargs.max_episode_steps and task.max_episode_steps differ. Give only one of them."
        require(overrides.max_episode_steps in (None, limit), advice)
        kwargs["max_episode_steps"] = int(limit)
        overrides = replace(overrides, max_episode_steps=int(limit))
    overrides.check()
    source = registry.find(id) if isinstance(id, str) else id
    return Blueprint(registry.name_of(id), source, kwargs, overrides.max_episode_steps), overrides


def with_twin(blueprint: Blueprint, env: Env) -> tuple[Blueprint, Env, Env | None]:
    """Build a second instance if possible. A factory that returns the same object counts as a live one."""
    twin = blueprint.twin()
    if twin and twin.unwrapped is env.unwrapped:
        return replace(blueprint, source=env, kwargs={}), Borrowed(env), None
    return blueprint, env, twin


def outline(
    blueprint: Blueprint, env: Env, spec: EnvSpec, overrides: TaskOverrides, goal_key: str | None = None
) -> Description:
    """The part of a description that follows from an instance and its spec, without taking a step."""
    is_mujoco = hasattr(env.unwrapped, "mujoco_renderer") or "gymnasium_robotics" in str(type(env.unwrapped))
    advice = "render_mode=human needs a display, and there is none. Leave it out, and use herl eval --video."
    require(env.render_mode != "human" or has_display() or not is_mujoco, advice)
    keys = overrides.training_only
    spec = mark_training_only(spec, env.metadata.get("training_only", ()) if keys is None else keys)
    hooks = partial(apply_hooks, spec=spec, overrides=overrides, goal_key=goal_key)
    wrapped = min((each._max_episode_steps for each in time_limits(env)), default=0)
    limit = overrides.max_episode_steps or wrapped
    blueprint = replace(blueprint, max_episode_steps=limit or None, wrapper=hooks)
    if not isinstance(blueprint.source, Registration):
        blueprint = replace(blueprint, registration=registry.registration_of(env))
    columns = {"task": (overrides.task_key, (), "int64")} if overrides.task_key else {}
    radius = overrides.reward.args[0] if getattr(overrides.reward, "func", None) is sparse_reward else None
    spec = replace(spec, max_episode_steps=limit)
    real = safety.may_be_real(blueprint, env, overrides)
    return Description(
        spec, blueprint, may_be_real=real, goal_key=goal_key, reward_radius=radius, columns=columns
    )


def with_registered_limit(description: Description, env: Env) -> Description:
    """If no time limit is stated, take the one with which the environment's class is registered."""
    spec, blueprint = description.spec, description.blueprint
    if blueprint.max_episode_steps or not (limit := registry.registered_time_limit(blueprint, env)):
        return description
    spec, blueprint = replace(spec, max_episode_steps=limit), replace(blueprint, max_episode_steps=limit)
    text = f"herl ends episodes at step {limit}, the time limit with which the class is registered"
    return replace(description, spec=spec, blueprint=blueprint).with_verdict(text)


def _probe(blueprint: Blueprint, env: Env, twin: Env | None, overrides: TaskOverrides) -> Description:
    """Experiment on `env`. If there are goals, the task keeps that instance, so nothing else may use it."""
    is_live, simulated = isinstance(blueprint.source, Env), overrides.simulated
    require(is_live or simulated is not False, f"herl runs many copies of {blueprint.id}. {safety.IF_REAL}")
    spare = Spare(blueprint.id, env, overrides, safety.may_be_real(blueprint, env, overrides))
    spec, goal_key, verdicts = find_layout(spare)
    spare.adopt(with_structure(outline(blueprint, env, spec, spare.overrides, goal_key), overrides))
    entries = spare.spec.observation_entries
    thinned = replace(spare.spec, observation_entries=tuple(map(_thinned, entries)))
    spare.update(spec=thinned, verdicts=verdicts)
    safety.rule_out_harm(spare, twin)
    _try_registered_limit(spare)
    if spec.goal_size:
        _probe_with_goals(spare)
    else:
        _probe_without_goals(spare)
    is_quick = spare.seconds < QUICK_STEP_SECONDS * spare.steps
    spare.update(spec=replace(spare.spec, observation_entries=entries), is_quick=is_quick)
    if spare.may_be_real:
        spare.note(
            "this may be a real robot, so its random actions are small (task.simulated=true lifts that). "
            f"Probing took {spare.steps:,} steps and {spare.resets} resets"
        )
    # This is tested a second time, because gentle actions may have been too weak to show a conflict.
    conflict = None if is_live else safety.find_conflict(spare, spare.description.blueprint.twin())
    if conflict == safety.EXCLUSIVE or not spec.goal_size:
        _close(spare)
    if conflict:
        spare.update(one_per_process=True)
        spare.note(f"{conflict}, so each gets a process of its own, whatever env.workers says")
    return spare.description


def _thinned(entry: Entry) -> Entry:
    """Probing keeps every transition in memory, so it reads only scattered pixels of a large image."""
    if not entry.is_image or entry.size <= MOST_PIXELS:
        return entry
    indices = np.random.default_rng(0).choice(entry.size, MOST_PIXELS, replace=False)
    return replace(entry, indices=tuple(sorted(indices.tolist())))


def _try_registered_limit(spare: Spare) -> None:
    """Adopt the time limit of the class's registration, unless the instance truncates later by itself."""
    limited = with_registered_limit(spare.description, spare.instance)
    if limited is not spare.description:
        # Some environments fail when they are stepped beyond their limit.
        with suppress(RunError):
            episode = evidence.play_whole(spare, seed=0)
            if episode.truncated[-1] and len(episode) > limited.spec.max_episode_steps:
                return
        spare.adopt(limited)


def _probe_without_goals(spare: Spare) -> None:
    if replaces_reward(spare.overrides):
        raise InputError("task.reward and task.tolerance need goals. Set the goal indices.")
    episodes = evidence.play_around(spare, evidence.STEPS // 6)
    if not spare.spec.max_episode_steps:
        episodes += evidence.play_to_the_end(spare)
    evidence.find_length(spare, play := Play.join(episodes))
    spare.note("the observation has no achieved_goal and desired_goal, so there is no hindsight")
    _set_success_key(spare, evidence.find_success_key(spare, play))


def _probe_with_goals(spare: Spare) -> None:
    seen = evidence.Evidence(spare)
    evidence.find_length(spare, seen.play[: seen.unplanted])
    if seen.noise:
        spare.note(f"the achieved goal has sensor noise of about {seen.noise:.2g} in each coordinate")
    rewards = RewardProbe(seen)
    rewards.find_reward()
    spare.update(ends_on_success=rewards.find_ending(), goal_noise=seen.noise)
    known = spare.overrides.tolerance or spare.description.reward_radius
    spare.update(task=rewards.task, tolerance=known or rewards.find_tolerance())
    observations.blank_leaks(seen)
    observations.check_precision(seen, None if rewards.task.embedding else spare.description.tolerance)
    spare.update(observation_holds_achieved_goal=(holds_goal := observations.holds_achieved_goal(seen)))
    if not (holds_goal or spare.spec.has_training_only):
        spare.note("the observation lacks the achieved goal, so the policy needs it as an input")
    _set_success_key(spare, seen.success_key)
    audit = Audit(spare.description)
    audit.add(replace(seen.play, extras=rewards.extras)[: seen.unplanted])
    for level, text in audit.complaints().values():
        if level == "fault":
            spare.note(text, level)


def _set_success_key(spare: Spare, key: str | None) -> None:
    spare.update(success_key=key)
    if key:
        spare.note(f"info['{key}'] reports success")
    else:
        spare.note("no success rate can be shown. Put is_success in info, or set task.success_key", "warning")


def _close(spare: Spare) -> None:
    """Make room for another instance. The task goes on calling the closed one's `compute_reward`."""
    task, columns, goal = spare.description.task, spare.description.columns, spare.reset([0]).desired_goal
    with user_code(f"Closing {spare.id}"):
        spare.env.close()
    extras = {name: np.ones((1, *shape), dtype) for name, (_, shape, dtype) in columns.items()}
    try:
        if task:
            task.reward(goal, goal, extras)
    except UserCodeError as error:
        raise UserCodeError(
            f"{error}\nherl had closed this instance, because {safety.EXCLUSIVE}. Make compute_reward use "
            "only its arguments, or build the environment yourself and give herl that instance."
        ) from error


def with_structure(description: Description, overrides: TaskOverrides) -> Description:
    """Add what the user says of the task's structure, and check that it fits the environment."""
    spec, structure = description.spec, overrides.structure or description.structure
    require(isinstance(structure, TaskStructure), "task.structure must be a herl.structure.TaskStructure.")
    if overrides.effector is not None and tuple(overrides.effector) != tuple(structure.effector):
        structure = replace(structure, effector=tuple(overrides.effector), effector_offset=0)
    structure = replace(structure, servos=given_servos(spec, overrides) or structure.servos)
    size, effector = spec.without_images().observation_size, structure.effector
    body, servos, grip = structure.body, structure.servos, structure.grip
    axes = 2 if body and spec.goal_size == 3 else spec.goal_size
    if len(effector) not in (0, axes) or not all(0 <= index < size for index in effector):
        cause = f"The effector must be {axes} indices, one for each number of a goal's position"
        raise InputError(f"{cause}, between 0 and {size - 1}. Got {list(effector)}.")
    indices, chains = list(structure.details), list[Chain]()
    if body:
        indices += [*body.orientation, *body.spin]
        is_spatial = spec.goal_size == 7 and len(body.spin) in (0, 3) and len(body.orientation) in (0, 4)
        require(
            is_spatial or (spec.goal_size == 3 and len(body.orientation) <= 1 and not structure.symmetries),
            "The structure's body needs goals of a position and a quaternion, a spin of 0 or 3 indices, and "
            "an orientation of 0 or 4. For x, y and an angle, give one of 0 or 1, and no symmetries.",
        )
    if servos:
        indices += servos.joints
        is_whole = len(servos.joints) == len(servos.low) == len(servos.high) == spec.action_size
        require(
            is_whole and np.not_equal(servos.low, servos.high).all(),
            f"The structure's servos need {spec.action_size} joints, each with a low and a different high.",
        )
    if arm := structure.arm:
        indices += arm.orientation
        chains.append(arm.chain)
        is_driven = servos and list(servos.joints[: len(arm.chain.joints)]) == list(arm.chain.joints)
        has_box = len(arm.low) == len(arm.high) == 3
        is_whole = has_box and len(arm.gripper) in (0, 2) and len(arm.orientation) in (0, 4)
        require(
            is_driven and is_whole and spec.goal_size in (2, 3),
            "The structure's arm needs servos for its joints, goals of 2 or 3 numbers, a low and a high of "
            "3, a gripper of 0 or 2, and an orientation of 0 or 4.",
        )
    if grip:
        chains += grip.wrist, *grip.fingers
        has_hinges = grip.wrist.joints and min((len(each.joints) for each in grip.fingers), default=0) >= 3
        advice = "The grip needs a half_size of 3 numbers, a wrist with a hinge, and fingers of 3 or more."
        require(len(grip.half_size) == 3 and has_hinges, advice)
    for chain in chains:
        indices += chain.joints
        has_frames = list(map(len, chain.frames)) == [12] * (len(chain.joints) + 1)
        require(has_frames, "In the structure, a chain of n hinges needs n + 1 frames of 12 numbers.")
    if not all(0 <= index < size for index in indices):
        raise InputError(f"The structure's details, body, servos and grip must lie between 0 and {size - 1}.")
    for name, symmetry in structure.symmetries.items():
        sizes = tuple(len(part.order) for part in (symmetry.observation, symmetry.goal, symmetry.action))
        expected = (size, spec.goal_size, spec.action_size)
        advice = f"The symmetry '{name}' has the observation, goal and action sizes {sizes}, not {expected}."
        require(sizes == expected, advice)
    return replace(description, structure=structure)
