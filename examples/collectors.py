"""Collectors in other processes feed one buffer: each assembles whole episodes and puts them on a queue.

python examples/collectors.py
"""

import multiprocessing

import numpy as np

from herl.replay import EpisodeAssembler, FunctionTask, ReplayBuffer, State, Step

ENVS, LENGTH = 4, 10


def reward(achieved, goal, extras=None):
    return (np.linalg.norm(achieved - goal, axis=1) < 0.1) - 1.0


def collect(number, queue, rounds=5):
    """Random walks in `ENVS` environments at once."""
    random, assembler = np.random.default_rng(number), EpisodeAssembler(queue.put)
    for _ in range(rounds):
        position, goal = random.uniform(-1, 1, (2, ENVS, 2))
        for time in range(1, LENGTH + 1):
            state, action = State(position, position, goal), random.uniform(-1, 1, (ENVS, 2))
            position = position + 0.1 * action
            reached, rewards = State(position, position, goal), reward(position, goal)
            terminated, truncated = np.zeros(ENVS, bool), np.full(ENVS, time == LENGTH)
            extras = {"collector": np.full(ENVS, number)}
            assembler.add(
                state, action, Step(reached, reached, rewards, terminated, truncated, rewards + 1, extras)
            )
    queue.put(None)


def main():
    context = multiprocessing.get_context("spawn")
    queue, buffer = context.Queue(), ReplayBuffer(10_000, FunctionTask(reward))
    collectors = [context.Process(target=collect, args=(number, queue), daemon=True) for number in range(2)]
    for collector in collectors:
        collector.start()
    for _ in collectors:
        while (episodes := queue.get(timeout=60)) is not None:
            buffer.add_episodes(episodes)
    for collector in collectors:
        collector.join()
    sources = np.unique(buffer.sample(256).extras["collector"]).tolist()
    print(f"{len(buffer)} transitions from collectors {sources}")


if __name__ == "__main__":
    main()
