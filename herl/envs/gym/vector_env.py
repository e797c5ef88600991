"""Old import paths."""  # until merged

from typing import Any  # until merged

from herl.envs import gym_backend  # until merged


def GymnasiumVectorEnv(description: Any, count: int, workers: int, action_repeat: int) -> Any:  # until merged
    return gym_backend.GymnasiumVectorEnv(description, count, workers, action_repeat)  # until merged
