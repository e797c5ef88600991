# The suite's maze. It has seeds of its own, because those of own_robots.yaml informed a setting for long ways.
extends: own_robots
seeds: [405, 406, 407]
variants:
  PointMaze Medium: env.id=PointMaze_Medium-v3 total_steps=100000
