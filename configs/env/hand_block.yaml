# @package _global_
# Uses knowledge of the task: the object's shape. The reward is sparse.
defaults:
  - shared/hand_object
  - _self_
  - override /goals: half
env:
  id: HandManipulateBlockRotateXYZ-v1
  # One step moves a finger so little that the critic cannot tell actions apart.
  action_repeat: 2
  # Without a margin, the object comes to rest at the edge of the tolerance and drifts out of it.
  strictness: 1.3
agent:
  action_penalty: 1.5
replay:
  gamma: 0.94
