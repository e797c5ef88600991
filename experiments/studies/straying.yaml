# Tasks that truncate an episode when the agent strays. Neither these seeds nor Ring served to choose anything.
common: env=custom cores=1 env.workers=0 total_steps=8000
seeds: [501, 502, 503]
reuse_processes: true
score_episodes: 200
variants:
  Canal, auto: env.id=experiments.suite:Canal-v0
  Canal, plain: env.id=experiments.suite:Canal-v0 recipe=plain
  Hover, auto: env.id=experiments.suite:Hover-v0
  Hover, plain: env.id=experiments.suite:Hover-v0 recipe=plain
  Ring, auto: env.id=experiments.suite:Ring-v0
  Ring, plain: env.id=experiments.suite:Ring-v0 recipe=plain
