# @package _global_
# Any arm, from arm.file. The recipe knows its kinematics, and a script gives the first successes. See docs/arms.md.
defaults:
  - override /recipe: auto
env:
  id: Arm-v0
