# @package _global_
# A starting point, not yet tuned. The puck slides far, so the discount is longer than Push's.
defaults:
  - fetch_push
  - _self_
env:
  id: FetchSlide-v4
total_steps: 2_000_000
agent:
  hidden: [128, 128, 128]
  learning_rate: 0.001
  tau: 0.05
inputs:
  drop_details: false
replay:
  gamma: 0.98
  symmetries: [left_right]
evaluation:
  every: 20_000
  episodes: 32
