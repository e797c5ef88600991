# The CHER paper's FetchReach against HER, to the end.
common: experiment=cher_reach
seeds: [801, 802, 803, 804, 805]
jobs: 2
score_episodes: 200
variants:
  CHER: ""
  HER: selector=none
