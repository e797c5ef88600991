# The PickAndPlace preset with each option changed alone. It has not been run, and takes about three core-hours.
common: >-
  env=fetch_pick_and_place total_steps=115200
  evaluation.every=4800 evaluation.episodes=4 evaluation.final_episodes=40
seeds: [201, 202, 203, 204, 205, 206, 207, 208, 209, 210]
jobs: 2
reuse_processes: true
variants:
  the preset: ""
  no relay: replay.relay=false
  no symmetries: replay.symmetries=[]
  every input: inputs.drop_details=false
  no directions: inputs.direction_scale=null
  no jitter: goals=mixed
  uniform sampling: sampler=uniform
  one-step returns: replay.n_step=1
  the task's tolerance: env.strictness=1
  half the updates: learning.updates_per_step=0.25 exploration.relay_updates=12500
compare:
  no relay: the preset
  no symmetries: the preset
  every input: the preset
  no directions: the preset
  no jitter: the preset
  uniform sampling: the preset
  one-step returns: the preset
  the task's tolerance: the preset
  half the updates: the preset
