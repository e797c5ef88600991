# @package _global_
# Uses knowledge of the task: the relay, symmetry augmentation and which inputs are details.
# See docs/results.md.
defaults:
  - shared/fetch_object
  - _self_
  - override /sampler: prioritized
env:
  id: FetchPickAndPlace-v4
  num_envs: 16
agent:
  learning_rate: 0.005
  tau: 0.3
replay:
  gamma: 0.93
  n_step: 2
  relay: true
relay:
  share: 0.15
  # Only an open gripper around the object comes this close to its centre.
  tolerance: 0.02
  future: 0.5
exploration:
  # A random action opens the gripper as often as not, and so ends most grasps.
  random_share: 0.1
  relay_share: 1.0
  relay_updates: 8000
evaluation:
  every: 3200
