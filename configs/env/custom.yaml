# @package _global_
# Any Gymnasium goal environment. Give env.id; the rest is found by probing it.
env:
  id: null
