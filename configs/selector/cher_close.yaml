# `cher` from a larger pool, and with the weight on closeness from the start.
defaults:
  - cher
  - _self_
ratio: 3.0
weight: 100.0
