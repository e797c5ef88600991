# @package _global_
# Uses knowledge of the task: the object's shape, and a dense reward from the distance to the goal.
defaults:
  - hand_block
  - _self_
  # With future goals, the object passes through its goal and leaves again.
  - override /goals: partway
env:
  id: HandManipulateEggFull-v1
total_steps: 4_000_000
agent:
  hidden: [192, 192, 192]
  learning_rate: 0.002
replay:
  shaping: 40
