# The HandReach preset, until 100 stock episodes confirm 0.9.
common: env=hand_reach total_steps=768000
seeds: [401, 402, 403]
jobs: 2
score_episodes: 200
variants:
  HandReach: ""
