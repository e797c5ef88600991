# @package _global_
# Uses knowledge of the task: the object's shape, and a dense reward from the distance to the goal.
# It learns to turn the object. experiment=hand_finish then teaches it to stop at the goal. See docs/recipes.md.
defaults:
  - shared/hand_object
  - _self_
env:
  id: HandManipulateBlockRotateXYZ-v1
  action_repeat: 4
total_steps: 4_000_000
agent:
  hidden: [192, 192, 192]
  action_penalty: 0.7
replay:
  gamma: 0.9
  shaping: 40
exploration:
  noise: 0.12
  spread: 4
  detour_rate: 0.2
learning:
  batch_size: 384
  updates_per_step: 0.025
evaluation:
  every: 256_000
