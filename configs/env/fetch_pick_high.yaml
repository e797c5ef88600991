# @package _global_
# PickAndPlace with every goal in the air. See docs/results.md.
defaults:
  - fetch_pick_and_place
  - _self_
  - override /curriculum: frontier
env:
  id: FetchPickHigh-v0
replay:
  # The way up is longer.
  gamma: 0.95
