# @package _global_
defaults:
  - fetch_push
  - _self_
env:
  id: FetchPickAndPlace-v4
