# @package _global_
# Uses knowledge of the task: the object's shape, and a dense reward from the distance to the goal.
defaults:
  - shared/hand_object
  - _self_
  # With future goals, the block passes through its goal and leaves again.
  - override /goals: partway
env:
  id: HandManipulateBlockRotateXYZ-v1
  # One step moves a finger so little that the critic cannot tell actions apart.
  action_repeat: 2
agent:
  action_penalty: 1.5
replay:
  gamma: 0.94
