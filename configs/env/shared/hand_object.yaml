# @package _global_
# What the presets share in which the Shadow Hand turns an object.
env:
  num_envs: 64
  reduced_physics: true
  end_on_drop: true
agent:
  tau: 0.15
inputs:
  goal: relative
  rotations: true
  direction_scale: 0.02
  drop_details: true
  min_deviation: 0.01
exploration:
  random_share: 0
evaluation:
  episodes: 32
