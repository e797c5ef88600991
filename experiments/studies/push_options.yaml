# The Push preset with one thing changed: first each part of its recipe left out, then each replay technique added.
common: >-
  env=fetch_push stop_at_success=0.9 total_steps=144000
  evaluation.every=9600 evaluation.episodes=10 evaluation.final_episodes=40
seeds: [201, 202, 203]
jobs: 2
variants:
  the preset: ""
  no relay: replay.relay=false
  no mirrors: replay.symmetries=[]
  every input: inputs.drop_details=false
  no directions: inputs.direction_scale=null
  absolute goal: inputs.goal=absolute inputs.direction_scale=null
  uniform rows: sampler=uniform
  no jitter: goals=mixed
  1-step returns: replay.n_step=1
  no averaging: agent.averaging=1
  stock physics: env.reduced_physics=false
  selector=cher: selector=cher
  sampler=prioritized: sampler=prioritized
  sampler=energy: sampler=energy
  sampler=episodes: sampler=episodes
  window=ere: window=ere
  goals=future: goals=future
  second_goals=task: second_goals=task
