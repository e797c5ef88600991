# @package _global_
# Uses knowledge of the task: the object's shape, and the joints behind the actions. See docs/recipes.md.
defaults:
  - shared/hand_object
  - _self_
  - override /goals: future
env:
  id: HandManipulatePenRotate-v1
  strictness: 1.2
total_steps: 8_000_000
agent:
  hidden: [128, 128, 128]
  action_penalty: 0.5
actions:
  relative: 0.4
replay:
  gamma: 0.95
  n_step: 2
exploration:
  noise: 0.3
learning:
  batch_size: 512
  updates_per_step: 0.04
evaluation:
  every: 128_000
