# Block on the sparse reward alone, early in a run. The control only raises the share of original goals, from 20% to 60%.
common: >-
  env=hand_block goals=future env.strictness=1 agent.averaging=0.005 total_steps=512000 stop_at_success=null
  cores=1 env.workers=0 evaluation.every=512000 evaluation.final_episodes=200
seeds: [801, 802]
variants:
  none: selector=none
  cher_close: selector=cher_close
  more original goals: selector=none goals.original=1.2
