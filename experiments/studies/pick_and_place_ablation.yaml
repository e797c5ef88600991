# PickAndPlace with every option that its preset has or had, and each changed alone. It is scored at a fixed step.
# The last line of `common` holds the rates and shares that the recorded runs had.
common: >-
  env=fetch_pick_and_place goals=jittered total_steps=28800 stop_at_success=null
  evaluation.every=28800 evaluation.final_episodes=48
  agent.learning_rate=0.003 replay.gamma=0.95 replay.n_step=3 relay.share=0.25 exploration.relay_updates=25000
seeds: [201, 202, 203, 204, 205, 206, 207, 208, 209, 210]
jobs: 2
reuse_processes: true
variants:
  with jitter: ""
  no relay: replay.relay=false ~exploration.relay_updates
  no symmetries: replay.symmetries=[]
  every input: inputs.drop_details=false
  no directions: inputs.direction_scale=null
  no jitter: goals=mixed
  uniform sampling: sampler=uniform
  one-step returns: replay.n_step=1
  the task's tolerance: env.strictness=1
