# @package _global_
env:
  id: FetchReach-v4
total_steps: 20_000
agent:
  hidden: [64, 64]
inputs:
  goal: relative
  min_deviation: 0.01
replay:
  gamma: 0.9
learning:
  warmup_steps: 400
evaluation:
  every: 1600
  episodes: 16
