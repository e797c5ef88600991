# The HandReach preset with one part taken out.
common: >-
  env=hand_reach stop_at_success=null total_steps=460800 cores=1 env.workers=0
  evaluation.every=460800 evaluation.final_episodes=100
seeds: [1, 2]
variants:
  the preset: ""
  actions.relative=null: actions.relative=null
  exploration.correlation=0: exploration.correlation=0
  exploration.spread=1: exploration.spread=1 exploration.noise=0.3
  inputs.drop_details=false: inputs.drop_details=false
