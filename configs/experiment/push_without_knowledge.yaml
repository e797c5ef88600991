# @package _global_
# Push with no knowledge of the task: no relay, no symmetry augmentation and every input.
defaults:
  - override /env: fetch_push
total_steps: 1_000_000
agent:
  # Without the relay, only vigorous actions find the object.
  action_penalty: 0.1
inputs:
  drop_details: false
  effector_direction: false
replay:
  relay: false
  symmetries: []
exploration:
  random_share: 0.3
evaluation:
  every: 19_200
