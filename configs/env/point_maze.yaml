# @package _global_
env:
  id: PointMaze_UMaze-v3
total_steps: 300_000
agent:
  hidden: [64, 64, 64]
  learning_rate: 0.002
  tau: 0.15
replay:
  n_step: 3
learning:
  updates_per_step: 0.2
evaluation:
  every: 10_000
