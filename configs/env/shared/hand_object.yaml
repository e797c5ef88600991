# @package _global_
# What the presets share in which the Shadow Hand turns an object.
env:
  num_envs: 64
  reduced_physics: true
  end_on_drop: true
total_steps: 4_000_000
agent:
  hidden: [192, 192, 192]
  learning_rate: 0.002
  halving_updates: 100_000
  tau: 0.15
  averaging: 0.005
  dynamics_weight: 30
inputs:
  goal: relative
  rotations: true
  touch: true
  direction_scale: 0.02
  drop_details: true
  min_deviation: 0.01
replay:
  shaping: 40
exploration:
  random_share: 0
learning:
  batch_size: 384
  updates_per_step: 0.04
evaluation:
  every: 256_000
  episodes: 32
