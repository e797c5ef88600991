# @package _global_
# Uses knowledge of the task: the object's shape, and a dense reward from the distance to the goal.
defaults:
  - shared/hand_object
  - _self_
  - override /goals: partway
env:
  id: HandManipulateBlockRotateXYZ-v1
  action_repeat: 2
  policy_repeats: true
agent:
  action_penalty: 1.5
replay:
  gamma: 0.94
exploration:
  noise: 0.08
  spread: 6
  detour_rate: 0.2
