"""Whether an environment may be a real robot, and whether two instances of it can share a process."""

import random
from contextlib import closing, suppress
from dataclasses import replace

import gymnasium
import numpy as np

from herl.core import Array, HerlError, InputError, VectorEnv, require, user_code
from herl.envs.description import IF_SIMULATED, Description, TaskOverrides
from herl.envs.inspection.playing import Spare, play_episode, random_actions
from herl.envs.registry import BUILT_IN, Blueprint
from herl.envs.vector import make_vector_env
from herl.envs.wrappers import layers

STEPS, TRIALS = 5, 10
IF_REAL = "Give a real robot as an instance: env=robot in Python, or env.id=my_file:robot."
EXCLUSIVE = "a second instance cannot be built in one process"


def may_be_real(blueprint: Blueprint, env: gymnasium.Env, overrides: TaskOverrides) -> bool:
    """Whether it is a live instance that neither the user nor its package shows to be a simulation."""
    is_stock = all(type(layer).__module__.startswith(BUILT_IN) for layer in layers(env))
    is_simulated = is_stock if overrides.simulated is None else overrides.simulated
    return isinstance(blueprint.source, gymnasium.Env) and not is_simulated


def rule_out_harm(spare: Spare, twin: gymnasium.Env | None) -> None:
    """Allow random actions their whole range, unless a real robot may be behind the spare instance."""
    if spare.may_be_real:
        _try_resting(spare)
        return
    if not spare.description.single_instance and find_conflict(spare, twin):
        if twin:
            # Building or closing the twin may have broken what the two share.
            with suppress(Exception):
                spare.instance.close()
            spare.instance = spare.description.blueprint.build()
            spare.adopt(spare.description)
        if not spare.overrides.simulated:
            _require_own_world(spare)
    spare.is_gentle = False


def _try_resting(spare: Spare) -> None:
    """Find out whether the zero action holds the robot still. As a joint target, zero may be far away.

    So it is tried only on actions that look like Cartesian moves, and the first motion resets the robot.
    """
    low, high = np.array(spare.spec.action_low), np.array(spare.spec.action_high)
    if spare.knows_rest or len(high) > 4 or (low != -high).any() or high.max() > 1:
        return
    states, spare.knows_rest = [np.hstack(spare.reset([0]))[0]], True
    # Each number has its own limit, so that a large one, such as a voltage, cannot hide a joint's motion.
    sizes = np.abs(states[0])
    allowed = 0.02 * np.maximum(sizes, min(sizes.max(), 1))
    for _ in range(STEPS):
        spare.send(np.zeros((1, spare.spec.action_size)))
        step = spare.receive()
        states.append(np.hstack(step.reached)[0])
        spare.knows_rest = (np.abs(states[-1] - states[0]) <= allowed).all()
        if step.terminated[0] or step.truncated[0] or not spare.knows_rest:
            break
    # A slow joint has not got far yet, but it moves at a steady speed.
    changes = np.diff(states, axis=0)
    is_steady = np.ptp(changes, axis=0) < 0.25 * np.abs(changes.mean(0))
    spare.knows_rest &= not (is_steady & (np.abs(changes.sum(0)) > allowed / 20)).any()
    spare.reset([0])


def find_conflict(spare: Spare, twin: gymnasium.Env | None) -> str | None:
    """Why a second instance cannot share the process, if it cannot. `twin` is that one, and is closed."""
    if twin is None:
        return EXCLUSIVE
    blueprint = replace(spare.description.blueprint, source=twin, kwargs={})
    try:
        with suppress(HerlError):
            if not _is_disturbed(spare, _vector(replace(spare.description, blueprint=blueprint), workers=0)):
                return None
    finally:
        with user_code(f"Closing {spare.id}"):
            twin.close()
    return "two instances in one process disturb each other"


def _require_own_world(spare: Spare) -> None:
    """A simulator in another process is independent. A real robot is either busy there, or moves with it."""
    advice = f"so it may be a real robot. {IF_REAL} {IF_SIMULATED}"
    # An error of the environment's own must surface here, and not pass for a conflict below.
    _interrupted(spare, None, seed=0)
    with closing(_vector(spare.description, workers=1)) as other:
        try:
            other.reset([0])
        except HerlError as error:
            raise InputError(f"{error}\n{spare.id} cannot run in two processes at once, {advice}") from error
        require(not _is_disturbed(spare, other), f"{spare.id} moves with a copy in another process, {advice}")


def _vector(description: Description, workers: int) -> VectorEnv:
    return make_vector_env(replace(description, auto_reset=False, columns={}), 1, workers=workers)


def _is_disturbed(spare: Spare, other: VectorEnv) -> bool:
    """Whether stepping the other instance changes what the spare instance does next."""
    alone, again, mixed = (_interrupted(spare, each, seed=0)[-1] for each in (None, None, other))
    if np.array_equal(alone, again):
        return not np.array_equal(alone, mixed)
    # A seed does not repeat its episode, so look for a number that continues from the other instance's value.
    misses = np.zeros(len(alone))
    for seed in range(TRIALS):
        own, foreign, reached = _interrupted(spare, other, seed)
        misses += 2 * np.abs(reached - foreign) >= np.abs(reached - own)
        if misses.min() > 1:
            return False
    return True


def _interrupted(spare: Spare, other: VectorEnv | None, seed: int) -> list[Array]:
    """Move the spare instance one way, the other instance the opposite way, and the spare one step more.

    Returns the flat state after each of these three moves.
    """
    actions = np.sign(random_actions(spare.spec, seed, STEPS, hold=STEPS))
    play = play_episode(spare, seed, actions)
    has_ended = play.terminated[-1] or play.truncated[-1]
    own = foreign = spare.reset([seed]) if has_ended else play[-1:].after
    if other:
        # Instances that only draw from the same global generator do each other no harm.
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        foreign = other.reset([seed + TRIALS])
        if not has_ended:
            foreign = play_episode(other, foreign, spare.restrain(foreign, -actions))[-1:].after
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
    return [np.hstack(each)[0] for each in (own, foreign, play_episode(spare, own, actions[:1]).after)]
