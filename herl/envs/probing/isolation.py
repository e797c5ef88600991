"""Whether two instances of an environment can share a process, and whether each has a world of its own."""

import random
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array, State, VectorEnv
from herl.envs.description import Description
from herl.envs.gym.host import begin_episode
from herl.envs.gym.vector_env import GymnasiumVectorEnv
from herl.envs.probing.gentle import IF_REAL, IF_SIMULATED
from herl.envs.probing.playing import play_on, random_actions, restrained
from herl.envs.registry import user_code
from herl.errors import HerlError, InputError, require

STEPS, TRIALS = 5, 10
EXCLUSIVE = "a second instance cannot be built in one process"


def find_conflict(description: Description, env: gymnasium.Env, twin: gymnasium.Env | None) -> str | None:
    """Why a second instance cannot live beside this one, if it cannot. `twin` is that one, and is closed."""
    if twin is None:
        return EXCLUSIVE
    borrowing = replace(description, blueprint=replace(description.blueprint, source=twin, kwargs={}))
    disturbed = True
    try:
        with suppress(HerlError):
            disturbed = _is_disturbed(description.spec, env, _single(borrowing, workers=0))
    finally:
        with user_code(f"Closing {description.spec.id}"):
            twin.close()
    return "two instances in one process disturb each other" if disturbed else None


def require_own_world(description: Description, env: gymnasium.Env) -> None:
    """A simulator in another process is another world. A real robot is busy there, or is the same robot."""
    spec, advice = description.spec, f"so it may be a real robot. {IF_REAL} {IF_SIMULATED}"
    _interrupted(spec, env, None, seed=0)  # A fault of the environment's own must not pass for a conflict.
    with closing(_single(description, workers=1)) as other:
        try:
            other.reset([0])
        except HerlError as error:
            raise InputError(f"{error}\n{spec.id} cannot run in two processes at once, {advice}") from error
        require(
            not _is_disturbed(spec, env, other), f"{spec.id} moves with a copy in another process, {advice}"
        )


def _single(description: Description, workers: int) -> VectorEnv:
    return GymnasiumVectorEnv(replace(description, auto_reset=False, columns={}), 1, workers, action_repeat=1)


def _is_disturbed(spec: EnvSpec, env: gymnasium.Env, other: VectorEnv) -> bool:
    alone, again, mixed = (_interrupted(spec, env, each, seed=0)[-1] for each in (None, None, other))
    if np.array_equal(alone, again):
        return not np.array_equal(alone, mixed)
    # Where a seed does not repeat, the sign is a number that goes on from the other instance's value.
    misses = np.zeros(len(alone))
    for seed in range(TRIALS):
        own, foreign, reached = _interrupted(spec, env, other, seed)
        misses += 2 * np.abs(reached - foreign) >= np.abs(reached - own)
        if misses.min() > 1:
            return False
    return True


def _interrupted(spec: EnvSpec, env: gymnasium.Env, other: VectorEnv | None, seed: int) -> list[Array]:
    """Flat states: after some steps, of the other instance after the opposite ones, and after one more."""
    actions = np.sign(random_actions(spec, seed, STEPS, hold=STEPS))
    for steps in (STEPS, 0):
        start, _ = begin_episode(spec, env, seed)
        played = play_on(spec, env, start, actions[:steps])
        if not any(each.terminated or each.truncated for each in played):
            break
    own = foreign = played[-1].reached if played else start
    if other:
        with _global_random_states_kept():
            state = other.reset([seed + TRIALS])
            for action in restrained(spec, env, state, -actions[:steps]):
                other.send(action[None])
                state = other.receive().reached
            foreign = State(*(part[0] for part in state))
    return [np.concatenate(each) for each in (own, foreign, play_on(spec, env, own, actions[:1])[0].reached)]


@contextmanager
def _global_random_states_kept() -> Iterator[None]:
    """Instances that draw from the same global generator do each other no harm."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    yield
    np.random.set_state(numpy_state)  # noqa: NPY002
    random.setstate(python_state)
