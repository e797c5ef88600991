# @package _global_
# Uses knowledge of the task: the relay, symmetry augmentation and which inputs are details.
# See docs/recipes.md.
defaults:
  - override /sampler: moving
  - override /goals: jittered
env:
  id: FetchPush-v4
  num_envs: 24
  reduced_physics: true
  strictness: 1.33
total_steps: 400_000
agent:
  hidden: [64, 64, 64]
  learning_rate: 0.003
  action_penalty: 0.5
  tau: 0.15
inputs:
  goal: relative
  direction_scale: 0.03
  drop_details: true
  min_deviation: 0.01
replay:
  gamma: 0.95
  n_step: 3
  relay: true
  symmetries: [left_right, front_back]
exploration:
  relay_updates: 6000
learning:
  updates_per_step: 0.5
evaluation:
  every: 4800
  episodes: 8
