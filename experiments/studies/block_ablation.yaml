# The Block preset with one part taken out, early in a run.
common: >-
  env=hand_block stop_at_success=null total_steps=512000 cores=1 env.workers=0
  evaluation.every=512000 evaluation.final_episodes=100
seeds: [1]
variants:
  the preset: ""
  goals=future: goals=future
  exploration.detour_rate=0: exploration.detour_rate=0
  replay.shaping=0: replay.shaping=0
  inputs.rotations=false: inputs.rotations=false
  env.end_on_drop=false: env.end_on_drop=false
  inputs.drop_details=false: inputs.drop_details=false
