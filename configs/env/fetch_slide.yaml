# @package _global_
# Uses knowledge of the task: symmetry augmentation, and a dense reward from the distance to the goal.
# See docs/results.md.
defaults:
  - shared/fetch_object
  - _self_
  # Half of each batch comes from around the strike, and half of the goals from other episodes.
  - override /sampler: impacts
  - override /goals: desired
env:
  id: FetchSlide-v4
  num_envs: 48
  strictness: 1.2
total_steps: 2_000_000
stop_at_success: 0.9
agent:
  hidden: [128, 128, 128]
  learning_rate: 0.002
  halving_updates: 30_000
  # The puck needs hard strikes and slides far, so actions cost less and the discount is longer than Push's.
  action_penalty: 0.05
  averaging: 0.003
  # Without it, waiting behind the puck looks about as good as striking.
  advantage: 0.5
inputs:
  drop_details: false
replay:
  gamma: 0.98
  # With three steps, one run learned to wait behind the puck.
  n_step: 2
  shaping: 30
  symmetries: [left_right]
exploration:
  # A strike magnifies noise so much that only the quietest environments show which strikes are reliable.
  noise: 0.03
  spread: 12
  random_share: 0.03
learning:
  updates_per_step: 0.125
evaluation:
  every: 96_000
  episodes: 48
