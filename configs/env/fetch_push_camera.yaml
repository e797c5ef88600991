# @package _global_
# The policy sees a 32x32 frame, the gripper's own state and the goal's coordinates. See docs/cameras.md.
# Its teacher uses the same knowledge of the task as fetch_push.
defaults:
  - shared/fetch_object
  - _self_
  - override /sampler: prioritized
env:
  id: FetchPushCamera-v0
  num_envs: 24
  reduced_physics: false
task:
  structure:
    _target_: herl.envs.camera.fetch.push_structure
replay:
  capacity: 300_000
student:
  update_share: 0.5
evaluation:
  every: 9600
  episodes: 16
