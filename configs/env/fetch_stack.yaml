# @package _global_
# Fetch puts one block on another. Uses knowledge of the task: the relay, and which inputs are details.
# The curriculum gains nothing here. See docs/results.md.
defaults:
  - fetch_pick_and_place
  - _self_
  # Another episode's goal has the lower block elsewhere, which teaches nothing.
  - override /goals: future
env:
  id: FetchStack-v0
  reduced_physics: false
  strictness: 1
task:
  structure:
    _target_: herl.structure.TaskStructure
    # The gripper stands for the upper block, and the lower block for itself.
    effector: [0, 1, 2, 25, 26, 27]
    # Those of PickAndPlace, and all of the lower block, whose place the goal tells.
    details: [0, 1, 3, 4, 11, 12, 13, 17, 18, 19, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39]
replay:
  gamma: 0.95
  symmetries: []
exploration:
  relay_updates: 16_000
evaluation:
  every: 8000
