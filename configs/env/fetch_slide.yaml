# @package _global_
# The puck needs hard strikes and slides far, so actions cost less and the discount is longer than Push's.
defaults:
  - fetch_push
  - _self_
env:
  id: FetchSlide-v4
  strictness: 1.2
total_steps: 2_000_000
agent:
  hidden: [128, 128, 128]
  learning_rate: 0.002
  action_penalty: 0.05
inputs:
  drop_details: false
replay:
  gamma: 0.97
  n_step: 2
  symmetries: [left_right]
evaluation:
  every: 48_000
  episodes: 32
