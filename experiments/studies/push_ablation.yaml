# Every option that the Push preset has or had, each changed alone.
common: >-
  env=fetch_push total_steps=57600
  evaluation.every=2400 evaluation.episodes=4 evaluation.final_episodes=40
seeds: [201, 202, 203, 204, 205, 206, 207, 208, 209, 210]
jobs: 2
reuse_processes: true
variants:
  the whole preset: ""
  no relay: replay.relay=false
  no symmetries: replay.symmetries=[]
  every input: inputs.drop_details=false
  no directions: inputs.direction_scale=null
  no jitter: goals=mixed
  uniform sampling: sampler=uniform
  priorities: sampler=prioritized
  one-step returns: replay.n_step=1
  the task's tolerance: env.strictness=1
