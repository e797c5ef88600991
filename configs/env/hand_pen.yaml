# @package _global_
# Uses knowledge of the task: the object's shape, the joints behind the actions, and when the pen has fallen.
# The reward is sparse.
defaults:
  - shared/hand_object
  - _self_
env:
  id: HandManipulatePenRotate-v1
agent:
  action_penalty: 0.5
actions:
  relative: 0.4
replay:
  gamma: 0.97
  n_step: 3
exploration:
  noise: 0.26
