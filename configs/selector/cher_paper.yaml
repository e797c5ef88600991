# `cher` in groups of 64 from 128, as each worker of Fang et al. 2019 chose them.
defaults:
  - cher
  - _self_
group_size: 64
