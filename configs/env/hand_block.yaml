# @package _global_
# Uses knowledge of the task: the object's shape, and the distance to the goal. See docs/recipes.md.
env:
  id: HandManipulateBlockRotateXYZ-v1
  num_envs: 64
  reduced_physics: true
  end_on_drop: true
total_steps: 8_000_000
agent:
  action_penalty: 0.3
  tau: 0.15
inputs:
  goal: relative
  rotations: true
  direction_scale: 0.02
  drop_details: true
  min_deviation: 0.01
replay:
  gamma: 0.95
  n_step: 2
  shaping: 50
exploration:
  noise: 0.3
  random_share: 0
learning:
  batch_size: 512
  updates_per_step: 0.04
evaluation:
  every: 256_000
  episodes: 32
