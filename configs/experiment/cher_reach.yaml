# @package _global_
# As cher_hand_reach, for a single worker.
defaults:
  - cher_hand_reach
  - _self_
env:
  id: FetchReach-v4
  num_envs: 2
total_steps: 250_000
replay:
  capacity: 1_000_000
learning:
  batch_size: 64
  updates_per_step: 0.4
evaluation:
  every: 5000
