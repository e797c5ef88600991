# @package _global_
# As cher_hand_reach, for episodes of 100 steps.
defaults:
  - cher_hand_reach
  - _self_
  - override /selector: cher_paper_rotation
env:
  id: HandManipulatePenRotate-v1
total_steps: 10_000_000
replay:
  capacity: 10_000_000
  gamma: 0.99
learning:
  updates_per_step: 0.01
evaluation:
  every: 200_000
