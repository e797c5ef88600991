"""Gymnasium-Robotics' U maze for the ant, from one fixed end to the other."""

from functools import partial

from gymnasium_robotics.envs.maze.ant_maze_v5 import AntMazeEnv

U_MAZE = [
    [1, 1, 1, 1, 1],
    [1, "r", 0, 0, 1],
    [1, 1, 1, 0, 1],
    [1, "g", 0, 0, 1],
    [1, 1, 1, 1, 1],
]

FarAntMaze = partial(AntMazeEnv, maze_map=U_MAZE, include_cfrc_ext_in_observation=False)
"""The ant walks from `r` to `g`. Its observation leaves out the contact forces."""
