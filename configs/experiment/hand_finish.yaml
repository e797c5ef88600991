# @package _global_
# A second stage for the first release's runs of env=hand_block and env=hand_egg: give start_from=RUN.
# See docs/recipes.md.
env:
  action_repeat: 2
  policy_repeats: false
total_steps: 3_000_000
agent:
  learning_rate: 0.0005
  halving_updates: null
  averaging: 0.003
replay:
  gamma: 0.94
  n_step: 2
  shaping: 50
exploration:
  noise: 0.03
  spread: 12
  detour_rate: 0.04
learning:
  warmup_steps: 50_000
evaluation:
  every: 128_000
  episodes: 64
