# @package _global_
# What the presets share in which Fetch moves an object.
env:
  reduced_physics: true
  strictness: 1.33
total_steps: 400_000
agent:
  hidden: [64, 64, 64]
  learning_rate: 0.003
  action_penalty: 0.5
  tau: 0.15
inputs:
  goal: relative
  direction_scale: 0.03
  drop_details: true
  min_deviation: 0.01
replay:
  gamma: 0.95
  n_step: 3
  symmetries: [left_right, front_back]
evaluation:
  episodes: 8
