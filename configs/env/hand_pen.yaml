# @package _global_
# Uses knowledge of the task: the object's shape, the joints behind the actions, and a dense reward from the
# distance to the goal. See docs/results.md.
defaults:
  - shared/hand_object
  - _self_
  - override /goals: partway
env:
  id: HandManipulatePenRotate-v1
total_steps: 3_000_000
agent:
  hidden: [192, 192, 192]
  learning_rate: 0.002
  action_penalty: 0.5
actions:
  relative: 0.4
replay:
  gamma: 0.97
  n_step: 3
  shaping: 20
exploration:
  noise: 0.26
