"""Regenerate a dataset of OGBench (Park et al. 2025) by its published recipe, in its file format.

    pip install ".[ogbench]"
    python experiments/ogbench_data.py pointmaze-medium-navigate runs/data

In a maze, the point heads for the next cell on the shortest path, with Gaussian noise of 0.5 on its action.
It starts in any free cell, and gets a new goal at a junction, corner or dead end whenever it arrives.
The cube is carried from one random place to the next by the package's open-loop oracle.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
from ogbench.manipspace.oracles.plan.cube_plan import CubePlanOracle

NAMES = ("pointmaze-medium-navigate", "pointmaze-large-navigate", "cube-single-play")
STEPS, EPISODES = 1001, 1000
Steps = Iterator[tuple[np.ndarray, np.ndarray]]


def navigate(env_id: str, episodes: int) -> Steps:
    env = gymnasium.make(env_id, terminate_at_goal=False, max_episode_steps=STEPS)
    maze, random = env.unwrapped, np.random.default_rng(0)
    walls = maze.maze_map

    def is_corridor(i: int, j: int) -> bool:
        around = (walls[i - 1, j], walls[i + 1, j], walls[i, j - 1], walls[i, j + 1])
        return around in ((0, 0, 1, 1), (1, 1, 0, 0))

    @cache
    def next_place(cell: tuple[int, int], goal: tuple[int, int]) -> np.ndarray:
        return maze.get_oracle_subgoal(maze.ij_to_xy(cell), maze.ij_to_xy(goal))[0]

    cells = [tuple(cell) for cell in np.argwhere(walls == 0).tolist()]
    goals = [cell for cell in cells if not is_corridor(*cell)]
    for _ in range(episodes):
        start, goal = cells[random.integers(len(cells))], goals[random.integers(len(goals))]
        observation, _ = env.reset(options={"task_info": {"init_ij": start, "goal_ij": goal}})
        for noise in random.normal(0, 0.5, (STEPS, 2)):
            way = next_place(maze.xy_to_ij(observation), goal) - observation
            action = (way / (np.hypot(*way) + 1e-6) + noise).clip(-1, 1)
            yield observation, action
            observation, _, _, _, info = maze.step(action)
            if info["success"]:
                goal = goals[random.integers(len(goals))]
                maze.set_goal(goal)


def play(env_id: str, episodes: int) -> Steps:
    env = gymnasium.make(env_id, terminate_at_goal=False, mode="data_collection", max_episode_steps=STEPS)
    oracle = CubePlanOracle(env=env, noise=0.1, noise_smoothing=0.5)
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        oracle.reset(observation, info)
        for _ in range(STEPS):
            action = oracle.select_action(observation, info).clip(-1, 1)
            yield observation, action
            observation, _, _, _, info = env.step(action)
            if oracle.done:
                oracle.reset(*env.unwrapped.set_new_target(p_stack=0))


def generate(name: str, file: Path, episodes: int = EPISODES) -> None:
    # The environments draw from NumPy's global stream.
    np.random.seed(0)  # noqa: NPY002
    task, _, behaviour = name.rpartition("-")
    steps = {"navigate": navigate, "play": play}[behaviour](f"ogbench:{task}-v0", episodes)
    observations, actions = (np.array(part, np.float32) for part in zip(*steps, strict=True))
    file.parent.mkdir(parents=True, exist_ok=True)
    terminals = np.arange(len(actions)) % STEPS == STEPS - 1
    np.savez(file, observations=observations, actions=actions, terminals=terminals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=EPISODES)
    arguments = parser.parse_args()
    generate(arguments.name, arguments.folder / f"{arguments.name}.npz", arguments.episodes)
