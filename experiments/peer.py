"""The peers in `against_peers.py`: Stable-Baselines3, also with the RL Zoo's settings, and SBX.

    python experiments/peer.py '{"measure": "zoo_reach", "seed": 1, "threads": 1}'

Prints one JSON object. Each measurement has a process of its own, as a herl run has.
"""

import importlib
import json
import sys
from time import perf_counter

import gymnasium
import gymnasium_robotics
import numpy as np
import torch
from sb3_contrib import TQC
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

ENVS, BLOCK_STEPS = 8, 48
HER = {
    "policy": "MultiInputPolicy",
    "replay_buffer_class": HerReplayBuffer,
    "replay_buffer_kwargs": {"goal_selection_strategy": "future", "n_sampled_goal": 4},
    "learning_rate": 1e-3,
    "device": "cpu",
}


def steps_per_second(model, seconds: float, chunk: int) -> float:
    """Timed only once updates are under way, and so after any compiling."""
    model.learn(model.learning_starts + 2 * chunk)
    begun, first = perf_counter(), model.num_timesteps
    while perf_counter() - begun < seconds:
        model.learn(chunk, reset_num_timesteps=False)
    return (model.num_timesteps - first) / (perf_counter() - begun)


def zoo_speed(env_id: str, seconds: float) -> dict:
    """The Zoo's TQC + HER for Push and PickAndPlace."""
    network = {"net_arch": [512, 512, 512], "n_critics": 2}
    model = TQC(env=gymnasium.make(env_id), batch_size=512, gamma=0.98, policy_kwargs=network, **HER)
    return {"steps_per_second": steps_per_second(model, seconds, chunk=5)}


def ddpg_speed(
    library: str, hidden: list[int], batch_size: int, updates_per_step: float, seconds: float
) -> dict:
    """DDPG + HER on FetchPush. Updates come in blocks as herl's do, which SBX compiles into one call."""
    module = importlib.import_module(library)
    # SBX's DDPG is its TD3 with other settings, but lacks the name of the policy for dicts.
    policy = module.TD3.policy_aliases["MultiInputPolicy"]
    model = module.DDPG(
        env=DummyVecEnv([lambda: gymnasium.make("FetchPush-v4")] * ENVS),
        batch_size=batch_size,
        learning_starts=ENVS * 50,
        train_freq=BLOCK_STEPS // ENVS,
        gradient_steps=round(BLOCK_STEPS * updates_per_step),
        action_noise=NormalActionNoise(np.zeros(4), np.full(4, 0.2)),
        policy_kwargs={"net_arch": hidden},
        **HER | {"policy": policy},
    )
    return {"steps_per_second": steps_per_second(model, seconds, chunk=4 * BLOCK_STEPS)}


def zoo_reach(seed: int, target: float = 0.95) -> dict:
    """The Zoo's TQC + HER for FetchReach, until 20 and then 100 more episodes confirm the target."""
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("FetchReach-v4")]))
    network = {"net_arch": [64, 64], "n_critics": 1}
    model = TQC(
        env=env, batch_size=256, gamma=0.95, learning_starts=1000, policy_kwargs=network, seed=seed, **HER
    )
    stock = gymnasium.make("FetchReach-v4")
    stock.reset(seed=10_000 + seed)

    def succeeds() -> bool:
        observation, _ = stock.reset()
        for _ in range(stock.spec.max_episode_steps):
            action, _ = model.predict(env.normalize_obs(observation), deterministic=True)
            observation, _, _, _, info = stock.step(action)
        return bool(info["is_success"])

    model.learn(1000)
    while model.num_timesteps < 20_000:
        model.learn(500, reset_num_timesteps=False)
        if all(np.mean([succeeds() for _ in range(episodes)]) >= target for episodes in (20, 100)):
            return {"solved": True, "env_steps": model.num_timesteps}
    return {"solved": False, "env_steps": model.num_timesteps}


if __name__ == "__main__":
    gymnasium.register_envs(gymnasium_robotics)
    request = json.loads(sys.argv[1])
    torch.set_num_threads(request.pop("threads"))
    measure = {each.__name__: each for each in (zoo_speed, ddpg_speed, zoo_reach)}[request.pop("measure")]
    print(json.dumps(measure(**request)))
