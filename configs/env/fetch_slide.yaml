# @package _global_
# Uses knowledge of the task: the relay and symmetry augmentation. See docs/recipes.md.
defaults:
  - shared/fetch_object
  - _self_
  - override /sampler: impacts
  - override /goals: jittered
  - override /selector: cher_close
env:
  id: FetchSlide-v4
  num_envs: 48
  strictness: 1.2
total_steps: 2_000_000
stop_at_success: 0.75
agent:
  hidden: [128, 128, 128]
  learning_rate: 0.0015
  # The puck needs hard strikes and slides far, so actions cost less and the discount is longer than Push's.
  action_penalty: 0.05
  averaging: 0.003
inputs:
  drop_details: false
replay:
  gamma: 0.97
  n_step: 2
  relay: true
  symmetries: [left_right]
exploration:
  # A strike magnifies noise so much that only the quietest environments show which strikes are reliable.
  noise: 0.03
  spread: 12
  random_share: 0.03
  relay_updates: 5000
learning:
  updates_per_step: 0.125
evaluation:
  every: 48_000
  episodes: 48
