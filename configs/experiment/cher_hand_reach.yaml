# @package _global_
# The settings of Fang et al. 2019, with their 20 workers merged: a cycle is 40 episodes and 40 updates of
# 20 x 64 transitions, and a run is 2,500 cycles. See experiments/README.md.
defaults:
  - override /env: custom
  - override /recipe: plain
  - override /goals: future
  - override /selector: cher_paper
env:
  id: HandReach-v3
  num_envs: 40
total_steps: 5_000_000
stop_at_success: null
agent:
  hidden: [256, 256, 256]
  layer_norm: false
  learning_rate: 0.001
  # They mix in 5% once a cycle.
  tau: 0.00128
  policy_delay: 1
  averaging: 1
  action_penalty: 1
inputs:
  goal: absolute
  min_deviation: 0.01
replay:
  # Each worker keeps a million, so nothing is ever forgotten.
  capacity: 5_000_000
  gamma: 0.98
exploration:
  random_share: 0.3
learning:
  batch_size: 1280
  updates_per_step: 0.02
evaluation:
  every: 100_000
  episodes: 32
