# The high pick by its id alone. The automatic recipe turns the curriculum on.
common: env=custom env.id=FetchPickHigh-v0 total_steps=120000 cores=1 env.workers=0
seeds: [711, 712, 713]
reuse_processes: true
variants:
  auto: ""
