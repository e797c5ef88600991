# Tasks on which a guess of the automatic recipe is wrong. Pillar served to choose what a stall does, on seeds 1 and 2.
# A typed key is never withdrawn, so typing the recipe's own values switches that off.
common: env=custom cores=1 env.workers=0 total_steps=90000
jobs: 2
seeds: [2921, 2922, 2923]
reuse_processes: true
score_episodes: 200
variants:
  Pillar: env.id=experiments.suite:Pillar-v0
  Pillar, nothing withdrawn: env.id=experiments.suite:Pillar-v0 agent.cloning=2 agent.action_penalty=0.5
  Curling: env.id=experiments.suite:Curling-v0
  Sticky: env.id=experiments.suite:Sticky-v0
  Distant: env.id=experiments.suite:Distant-v0
