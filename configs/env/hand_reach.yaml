# @package _global_
# A starting point, not yet tuned.
env:
  id: HandReach-v3
  num_envs: 16
total_steps: 2_000_000
agent:
  hidden: [256, 256]
inputs:
  min_deviation: 0.001
replay:
  gamma: 0.95
learning:
  updates_per_step: 0.125
evaluation:
  every: 20_000
  episodes: 32
