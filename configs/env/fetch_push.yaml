# @package _global_
defaults:
  - override /sampler: moving
env:
  id: FetchPush-v4
  num_envs: 16
  prune_contacts: true
total_steps: 400_000
inputs:
  goal: relative
  min_deviation: 0.01
replay:
  gamma: 0.95
  relay: true
  symmetries: [left_right]
evaluation:
  every: 8000
  episodes: 24
