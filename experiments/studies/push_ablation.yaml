# The Push preset with one part of its recipe left out.
common: >-
  env=fetch_push stop_at_success=0.9 total_steps=115200
  evaluation.every=9600 evaluation.episodes=10 evaluation.final_episodes=40
seeds: [201, 202]
jobs: 2
variants:
  the whole preset: ""
  no relay: replay.relay=false
  no mirrors: replay.symmetries=[]
  every input: inputs.drop_details=false
  no directions: inputs.direction_scale=null
  no directions, absolute goal: inputs.goal=absolute inputs.direction_scale=null
  no jitter: goals=mixed
  no averaging: agent.averaging=1
  the task's tolerance: env.strictness=1
  stock physics: env.reduced_physics=false
