# @package _global_
# Uses knowledge of the task: the object's shape. The reward is sparse.
defaults:
  - shared/hand_object
  - _self_
env:
  id: HandManipulateBlockRotateXYZ-v1
  # One step moves a finger so little that the critic cannot tell actions apart.
  action_repeat: 2
agent:
  action_penalty: 1.5
replay:
  gamma: 0.94
