# @package _global_
# Push with no knowledge of the task: no direction from the gripper, no symmetry augmentation and every input.
defaults:
  - override /env: fetch_push
  - override /sampler: moving
  - override /goals: jittered
total_steps: 1_000_000
env:
  num_envs: 48
agent:
  # Only vigorous actions find the object.
  action_penalty: 0.1
inputs:
  drop_details: false
  effector_direction: false
replay:
  symmetries: []
exploration:
  random_share: 0.3
learning:
  updates_per_step: 0.125
evaluation:
  every: 19_200
  episodes: 20
