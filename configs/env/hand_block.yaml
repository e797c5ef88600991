# @package _global_
# Uses knowledge of the task: the object's shape. The reward is the stock sparse one.
defaults:
  - shared/hand_object
  - _self_
  - override /goals: future
env:
  id: HandManipulateBlockRotateXYZ-v1
  # One step moves a finger so little that the critic cannot tell actions apart.
  action_repeat: 2
total_steps: 5_120_000
agent:
  # With 192 units, the long turns need a dense reward. A larger batch does not help them.
  hidden: [320, 320, 320]
  learning_rate: 0.0012
  action_penalty: 1.5
replay:
  gamma: 0.94
