"""Making a `VectorEnv` on one of the two back ends, and wrapping one."""

from collections.abc import Sequence

from herl.core import Array, InputError, State, StateDict, Step, VectorEnv, require, suggest
from herl.envs.description import Description
from herl.envs.gym_backend import GymnasiumVectorEnv

BACKENDS = ("auto", "direct", "gymnasium")


def make_vector_env(
    description: Description,
    num_envs: int,
    *,
    backend: str = "auto",
    workers: int = 1,
    reduced_physics: bool = False,
    action_repeat: int = 1,
) -> VectorEnv:
    """Make `num_envs` copies of an environment that step together.

    Args:
        backend: "direct" steps MuJoCo itself, "gymnasium" calls the environment's own `step`, and "auto" is
            direct where the task allows it.
        workers: Background threads for "direct", processes for "gymnasium". With 0, or for a live instance,
            the caller steps inside `receive`. Results do not depend on it. Instances that cannot share a
            process always get one each.
        reduced_physics: Use faster, approximate physics. Only the direct back end has any.
        action_repeat: Repeat each action for this many steps. The transition has the last step's reward or,
            if there are no goals, the sum of the rewards.
    """
    spec = description.spec
    require(backend in BACKENDS, f"There is no back end '{backend}'. {suggest(backend, BACKENDS)}")
    require(num_envs >= 1, f"num_envs must be at least 1, not {num_envs}.")
    require(action_repeat >= 1, f"action_repeat must be at least 1, not {action_repeat}.")
    require(workers >= 0, f"workers must be at least 0, not {workers}.")
    if num_envs != 1 and description.single_instance:
        advice = "Set env.num_envs=1, or pass its class."
        raise InputError(f"There is only one instance of {spec.id}, not {num_envs}. {advice}")
    if backend == "direct" and not description.supports_direct:
        cause = "The direct back end steps only the stock Fetch and Hand tasks that herl builds itself"
        raise InputError(f"{cause}, not {spec.id}. Use the back end 'auto' or 'gymnasium'.")
    workers = 0 if description.single_instance else min(workers, num_envs)
    if description.one_per_process:
        workers = num_envs
    make_robot = None if backend == "gymnasium" else description.make_robot
    if not make_robot:
        return GymnasiumVectorEnv(description, num_envs, workers, action_repeat)
    # Imported here so that other environments do not wait for MuJoCo to load.
    from herl.envs.direct_backend import DirectVectorEnv

    robot = make_robot(num_envs, reduced_physics)
    return DirectVectorEnv(robot, spec, description.task, workers, action_repeat)


class VectorEnvWrapper:
    """Forwards everything to `envs`. A subclass overrides only what it changes."""

    def __init__(self, envs: VectorEnv) -> None:
        self.envs = envs
        self.spec, self.num_envs, self.steps_per_action = envs.spec, envs.num_envs, envs.steps_per_action

    def reset(self, seeds: Sequence[int]) -> State:
        return self.envs.reset(seeds)

    def send(self, actions: Array) -> None:
        self.envs.send(actions)

    def receive(self) -> Step:
        return self.envs.receive()

    def state_dict(self) -> StateDict | None:
        return self.envs.state_dict()

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state)

    def close(self) -> None:
        self.envs.close()
