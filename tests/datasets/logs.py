"""Logs of a point that moves at random, as `PointReach` of size 2 would."""

import numpy as np

ENV = ("env=custom", "env.id=tests.toy_envs:Plane-v0")
SMALL = ("cores=1", "agent.hidden=[16,16]", "learning.batch_size=32", "evaluation.final_episodes=4")


def wander(episodes=6, steps=10, seed=0):
    """Positions [episodes, steps + 1, 2] and the actions [episodes, steps, 2] between them."""
    random = np.random.default_rng(seed)
    actions = random.uniform(-1, 1, (episodes, steps, 2)).astype(np.float32)
    positions = [random.uniform(-1, 1, (episodes, 2))]
    for action in actions.swapaxes(0, 1):
        positions.append((positions[-1] + 0.15 * action).clip(-1, 1))
    return np.stack(positions, axis=1).astype(np.float32), actions


def rows(episodes=6, steps=10):
    """One row for each action, as a logger writes them."""
    positions, actions = wander(episodes, steps)
    return {
        "observations": positions[:, :-1].reshape(-1, 2),
        "actions": actions.reshape(-1, 2),
        "episode_ends": np.arange(episodes * steps) % steps == steps - 1,
    }


def save(folder, arrays, name="logs.npz"):
    np.savez(folder / name, **{key: value for key, value in arrays.items() if value is not None})
    return str(folder / name)
