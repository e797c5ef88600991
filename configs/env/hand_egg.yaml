# @package _global_
defaults:
  - hand_block
  - _self_
env:
  id: HandManipulateEggFull-v1
