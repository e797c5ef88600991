# @package _global_
# The ant walks around a U. Uses a dense reward from the straight distance to the goal. See docs/results.md.
defaults:
  - _self_
  - override /curriculum: frontier
  - override /goals: future
env:
  id: AntMazeFar-v0
  action_repeat: 2
total_steps: 672_000
stop_at_success: 0.8
waypoints: 200
agent:
  hidden: [96, 96, 96]
  learning_rate: 0.002
  action_penalty: 0.1
  tau: 0.1
inputs:
  goal: relative
  direction_scale: 1
actions:
  # At full strength, the ant spends most of its time on its back.
  scale: 0.12
replay:
  gamma: 0.97
  n_step: 2
  shaping: 3
exploration:
  noise: 0.25
  random_share: 0
learning:
  updates_per_step: 0.25
evaluation:
  every: 22_400
  episodes: 4
  final_episodes: 40
