# @package _global_
# A winding maze, from one corner to the other. See docs/results.md.
defaults:
  - _self_
  - override /curriculum: frontier
env:
  id: MazeFar-v0
  num_envs: 32
  # It halves the horizon, and doubles the difference that one action makes to a value.
  action_repeat: 2
total_steps: 400_000
agent:
  hidden: [64, 64, 64]
  learning_rate: 0.002
  tau: 0.2
replay:
  gamma: 0.98
exploration:
  noise: 0.3
  random_share: 0.05
learning:
  updates_per_step: 0.25
evaluation:
  every: 7680
  episodes: 4
