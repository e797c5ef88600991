# The Pen preset with one part taken out, early in a run.
common: >-
  env=hand_pen stop_at_success=null total_steps=512000 cores=1 env.workers=0
  evaluation.every=512000 evaluation.final_episodes=100
seeds: [1]
variants:
  the preset: ""
  actions.relative=null: actions.relative=null
  replay.n_step=1: replay.n_step=1
  env.strictness=1: env.strictness=1
