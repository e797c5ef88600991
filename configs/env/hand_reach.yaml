# @package _global_
# Uses knowledge of the task: the joints behind the actions, and a dense reward from the distance to the goal.
# See docs/results.md.
defaults:
  - override /goals: future
env:
  id: HandReach-v3
  num_envs: 32
  reduced_physics: true
total_steps: 2_000_000
stop_at_success: 0.9
agent:
  hidden: [128, 128]
  learning_rate: 0.002
  action_penalty: 1
  tau: 0.15
inputs:
  direction_scale: 0.01
  min_deviation: 0.001
actions:
  # With absolute targets, the actor flips between extremes and misses the tolerance.
  relative: 0.35
replay:
  gamma: 0.9
  shaping: 50
exploration:
  # OU noise. With uncorrelated noise, the ring finger settles on the wrong side of the middle one.
  noise: 0.26
  correlation: 0.8
  random_share: 0
learning:
  updates_per_step: 0.125
evaluation:
  every: 38_400
  episodes: 32
