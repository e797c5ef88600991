# @package _global_
# A starting point, not yet tuned.
env:
  id: HandManipulateBlockRotateXYZ-v1
  num_envs: 16
total_steps: 8_000_000
agent:
  hidden: [256, 256, 256]
inputs:
  goal: absolute
  min_deviation: 0.01
replay:
  gamma: 0.98
learning:
  updates_per_step: 0.0625
evaluation:
  every: 100_000
  episodes: 32
