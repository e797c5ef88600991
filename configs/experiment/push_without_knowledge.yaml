# @package _global_
# Push with nothing that the environment does not tell: no relay, no mirrors, every input and stock physics.
defaults:
  - override /env: fetch_push
env:
  prune_contacts: false
total_steps: 1_000_000
inputs:
  drop_details: false
replay:
  relay: false
  symmetries: []
evaluation:
  every: 10_000
