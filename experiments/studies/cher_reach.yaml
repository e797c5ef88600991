# The CHER paper's FetchReach against HER, until fresh episodes confirm 0.95.
common: experiment=cher_reach stop_at_success=0.95 evaluation.every=500 evaluation.episodes=8 cores=1
seeds: [801, 802, 803, 804, 805]
reuse_processes: true
compare:
  CHER: HER
variants:
  CHER: ""
  HER: selector=none
