# The CHER paper's HandReach against HER, to the end. Each run takes about an hour on one core.
# Training has the reduced physics, and every score the stock ones.
common: experiment=cher_hand_reach env.reduced_physics=true cores=1
seeds: [801, 802]
score_episodes: 400
variants:
  CHER: ""
  HER: selector=none
