# Block on a dense reward and a small network, with one part taken out, early in a run.
common: >-
  env=hand_block goals=partway replay.shaping=40 env.strictness=1 agent.hidden=[192,192,192] agent.learning_rate=0.002
  agent.averaging=0.005 stop_at_success=null total_steps=1536000 cores=1 env.workers=0
  evaluation.every=1536000 evaluation.final_episodes=200
seeds: [1]
variants:
  dense: ""
  goals=future: goals=future
  replay.shaping=0: replay.shaping=0
