# The CHER paper's HandReach against HER, to the end. Each run takes about two hours on one core.
common: experiment=cher_hand_reach
seeds: [801, 802]
jobs: 2
score_episodes: 200
variants:
  CHER: ""
  HER: selector=none
