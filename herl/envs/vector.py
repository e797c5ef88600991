"""Choosing a back end."""

from herl.core.types import VectorEnv
from herl.envs.description import Description
from herl.envs.gym.vector_env import GymnasiumVectorEnv
from herl.errors import require, suggest

BACKENDS = ("auto", "direct", "gymnasium")


def make_vector_env(
    description: Description,
    num_envs: int,
    *,
    backend: str = "auto",
    workers: int = 1,
    reduced_physics: bool = False,
    drop_penalty: float | None = None,
    action_repeat: int = 1,
) -> VectorEnv:
    """Make `num_envs` copies of an environment that step together.

    Args:
        backend: "direct" steps MuJoCo itself, "gymnasium" steps the stock environment, and "auto" is direct
            where the task allows it.
        workers: Background threads for "direct", processes for "gymnasium". With 0, the caller steps inside
            `receive`. Results do not depend on it.
        reduced_physics: Use faster, approximate physics. Only the direct back end has any.
        drop_penalty: End an episode, at this cost, when the Shadow Hand drops its object. Direct only, too.
        action_repeat: One step stands for so many of the Shadow Hand's, and has the last one's reward.
    """
    require(backend in BACKENDS, f"There is no back end '{backend}'. {suggest(backend, BACKENDS)}")
    require(num_envs >= 1, f"num_envs must be at least 1, not {num_envs}.")
    require(action_repeat >= 1, f"action_repeat must be at least 1, not {action_repeat}.")
    require(workers >= 0, f"workers must be at least 0, not {workers}.")
    require(
        description.supports_direct or backend != "direct",
        f"The direct back end steps only the stock Fetch and Hand tasks, not {description.spec.id}. "
        "Use the back end 'auto' or 'gymnasium'.",
    )
    direct = description.supports_direct and backend != "gymnasium"
    require(
        drop_penalty is None or (direct and description.structure.body),
        "Only the direct back end sees the Shadow Hand drop its object. Set env.end_on_drop=false.",
    )
    require(
        action_repeat == 1 or (direct and description.structure.servos),
        "Only the direct back end can hold the Shadow Hand's joint targets. Set env.action_repeat=1.",
    )
    if not direct:
        return GymnasiumVectorEnv(description, num_envs, min(workers, num_envs))
    # Imported here so that other environments do not wait for MuJoCo to load.
    from herl.envs.mujoco.vector_env import DirectVectorEnv

    return DirectVectorEnv(
        description, num_envs, min(workers, num_envs), reduced_physics, drop_penalty, action_repeat
    )
