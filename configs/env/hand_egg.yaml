# @package _global_
# Uses knowledge of the task: the object's shape. The reward is sparse.
defaults:
  - hand_block
  - _self_
env:
  id: HandManipulateEggFull-v1
  strictness: 1.4
total_steps: 4_608_000
