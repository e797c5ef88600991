# `mixed`, with each relabelled goal moved by up to 3 cm (Lin et al. 2020). For goals in metres.
defaults:
  - mixed
  - _self_
jitter: 0.03
