# The HandReach preset with and without the selector, until 40 stock episodes confirm 0.7.
common: >-
  env=hand_reach stop_at_success=0.7 total_steps=230400
  evaluation.every=9600 evaluation.episodes=24 evaluation.final_episodes=40
seeds: [501, 502, 503, 504, 505]
jobs: 2
compare:
  cher_close: none
variants:
  none: selector=none
  cher_close: selector=cher_close
