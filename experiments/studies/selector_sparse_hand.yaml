# HandReach on the sparse reward alone. The control only raises the share of original goals, from 20% to 60%.
common: env=hand_reach replay.shaping=0 total_steps=153600 stop_at_success=null cores=1 env.workers=0
seeds: [801, 802, 803]
reuse_processes: true
variants:
  none: selector=none
  cher_close: selector=cher_close
  more original goals: selector=none goals.original=1.2
