# The Push preset with and without the selector, until 40 stock episodes confirm 0.9.
common: >-
  env=fetch_push stop_at_success=0.9 total_steps=115200
  evaluation.every=4800 evaluation.episodes=12 evaluation.final_episodes=40
seeds: [501, 502, 503, 504, 505]
jobs: 2
compare:
  cher_close: none
variants:
  none: selector=none
  cher_close: selector=cher_close
