# @package _global_
# As cher_hand_reach, for a single worker and 500 cycles.
defaults:
  - cher_hand_reach
  - _self_
env:
  id: FetchReach-v4
  num_envs: 2
total_steps: 50_000
learning:
  batch_size: 64
  updates_per_step: 0.4
evaluation:
  every: 1000
