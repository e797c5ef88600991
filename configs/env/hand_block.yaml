# @package _global_
# Uses knowledge of the task: the object's shape, and the distance to the goal. See docs/recipes.md.
# It learns to turn the object. experiment=hand_finish then teaches it to stop at the goal.
env:
  id: HandManipulateBlockRotateXYZ-v1
  num_envs: 64
  reduced_physics: true
  end_on_drop: true
  action_repeat: 4
total_steps: 4_000_000
agent:
  hidden: [192, 192, 192]
  action_penalty: 0.7
  tau: 0.15
inputs:
  goal: relative
  rotations: true
  direction_scale: 0.02
  drop_details: true
  min_deviation: 0.01
replay:
  gamma: 0.9
  shaping: 40
exploration:
  noise: 0.12
  spread: 4
  detour_rate: 0.2
  random_share: 0
learning:
  batch_size: 384
  updates_per_step: 0.025
evaluation:
  every: 256_000
  episodes: 32
