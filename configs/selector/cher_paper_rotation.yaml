# `cher_paper` with distances between rotations alone, as published for Block and Pen.
defaults:
  - cher_paper
  - _self_
rotation_only: true
