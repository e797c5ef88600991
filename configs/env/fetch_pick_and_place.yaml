# @package _global_
defaults:
  - fetch_push
  - _self_
env:
  id: FetchPickAndPlace-v4
replay:
  n_step: 2
relay:
  # Only an open gripper around the object comes this close to its centre.
  tolerance: 0.02
  future: 0.5
exploration:
  relay_updates: 15_000
evaluation:
  every: 12_000
