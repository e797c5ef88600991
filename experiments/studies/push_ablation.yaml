# Push with every option that its preset has or had, and each of them changed alone. The last variant is the
# preset. Only the recorded steps count: the seconds are from a machine that was busy with other work.
common: >-
  env=fetch_push sampler=moving goals=jittered replay.relay=true exploration.relay_updates=6000
  total_steps=57600 evaluation.every=2400 evaluation.episodes=4 evaluation.final_episodes=40
seeds: [201, 202, 203, 204, 205, 206, 207, 208, 209, 210]
jobs: 2
reuse_processes: true
variants:
  all options: ""
  no relay: replay.relay=false ~exploration.relay_updates
  no symmetries: replay.symmetries=[]
  every input: inputs.drop_details=false
  no directions: inputs.direction_scale=null
  no jitter: goals=mixed
  uniform sampling: sampler=uniform
  priorities: sampler=prioritized
  one-step returns: replay.n_step=1
  the task's tolerance: env.strictness=1
  priorities and no relay: sampler=prioritized replay.relay=false ~exploration.relay_updates
  priorities, no relay and no jitter: sampler=prioritized replay.relay=false ~exploration.relay_updates goals=mixed
compare:
  no relay: all options
  no symmetries: all options
  every input: all options
  no directions: all options
  no jitter: all options
  uniform sampling: all options
  priorities: all options
  one-step returns: all options
  the task's tolerance: all options
  priorities and no relay: all options
  priorities, no relay and no jitter: all options
