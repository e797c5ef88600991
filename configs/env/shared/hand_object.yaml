# @package _global_
# What the presets share in which the Shadow Hand turns an object.
defaults:
  - _self_
  - override /goals: half
env:
  num_envs: 64
  reduced_physics: true
  # Without a margin, the object comes to rest at the edge of the tolerance and drifts out of it.
  strictness: 1.3
total_steps: 6_400_000
agent:
  # With 192 units, Block's long turns need a dense reward. A larger batch does not help them.
  hidden: [320, 320, 320]
  learning_rate: 0.0012
  # A high learning rate learns to turn the object soon, and a low one to place it exactly.
  halving_updates: 100_000
  tau: 0.15
  # Near the end, success moves by 0.02 from one save to the next. A long average is steadier.
  averaging: 0.0005
  # Predicting the object's motion gives the critic many numbers to learn from, where the value is one.
  dynamics_weight: 30
inputs:
  goal: relative
  rotations: true
  # What a finger does depends on where it touches the object, which is hard to learn from angles.
  touch: true
  direction_scale: 0.02
  min_deviation: 0.01
exploration:
  random_share: 0
learning:
  batch_size: 384
  updates_per_step: 0.04
evaluation:
  every: 256_000
  episodes: 32
