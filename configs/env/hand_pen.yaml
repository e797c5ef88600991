# @package _global_
defaults:
  - hand_block
  - _self_
  - override /goals: future
env:
  id: HandManipulatePenRotate-v1
  strictness: 1.2
  action_repeat: 1
total_steps: 8_000_000
agent:
  hidden: [128, 128, 128]
  action_penalty: 0.5
actions:
  relative: 0.4
replay:
  gamma: 0.95
  n_step: 2
  shaping: 0
exploration:
  noise: 0.3
  spread: 1
  detour_rate: 0
learning:
  batch_size: 512
  updates_per_step: 0.04
evaluation:
  every: 128_000
