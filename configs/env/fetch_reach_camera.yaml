# @package _global_
# The policy sees a 32x32 frame and the goal's coordinates. See docs/cameras.md.
env:
  id: FetchReachCamera-v0
  # Otherwise the teacher parks at the edge of the tolerance, and the student's small errors tip it over.
  strictness: 2
total_steps: 60_000
agent:
  hidden: [64, 64]
inputs:
  goal: relative
  min_deviation: 0.01
replay:
  capacity: 100_000
  gamma: 0.9
learning:
  warmup_steps: 400
evaluation:
  every: 1600
  episodes: 16
