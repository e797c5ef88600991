# @package _global_
defaults:
  - hand_block
  - _self_
  - override /goals: future
env:
  id: HandManipulatePenRotate-v1
  strictness: 1.2
agent:
  action_penalty: 0.5
actions:
  relative: 0.4
replay:
  shaping: 0
evaluation:
  every: 128_000
