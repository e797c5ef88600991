# @package _global_
# Uses knowledge of the task: the object's shape, and a dense reward from the distance to the goal.
defaults:
  - shared/hand_object
  - _self_
  - override /goals: partway
env:
  id: HandManipulateBlockRotateXYZ-v1
  action_repeat: 4
  policy_repeats: true
total_steps: 8_000_000
agent:
  hidden: [192, 192, 192]
  learning_rate: 0.002
  halving_updates: 100_000
  averaging: 0.005
  action_penalty: 1.5
inputs:
  touch: true
replay:
  gamma: 0.9
  shaping: 40
exploration:
  noise: 0.08
  spread: 6
  detour_rate: 0.2
learning:
  batch_size: 384
  updates_per_step: 0.04
evaluation:
  every: 256_000
