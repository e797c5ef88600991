# @package _global_
# Uses knowledge of the task: where the gripper is, the symmetries, and which inputs are details.
# See docs/results.md.
defaults:
  - shared/fetch_object
  - _self_
  - override /sampler: prioritized
env:
  id: FetchPush-v4
  num_envs: 24
evaluation:
  every: 4800
