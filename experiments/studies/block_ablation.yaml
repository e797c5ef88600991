# Block under the Egg's preset with one part taken out, on its way to the full budget.
common: >-
  env=hand_egg env.id=HandManipulateBlockRotateXYZ-v1 stop_at_success=null total_steps=1536000 cores=1 env.workers=0
  evaluation.every=1536000 evaluation.final_episodes=200
seeds: [1]
variants:
  the preset: ""
  goals=future: goals=future
  replay.shaping=0: replay.shaping=0
