# The ant's maze with and without the curriculum, until 40 episodes confirm 0.8.
common: env=ant_maze total_steps=806400 cores=1 env.workers=0
seeds: [701, 702]
score_episodes: 100
compare:
  frontier: none
variants:
  frontier: curriculum=frontier
  none: curriculum=none
