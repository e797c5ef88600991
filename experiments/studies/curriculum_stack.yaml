# Stacking with and without the curriculum, until fresh episodes confirm 0.8.
common: env=fetch_stack stop_at_success=0.8 total_steps=160000 cores=1 env.workers=0
seeds: [701, 702]
score_episodes: 100
compare:
  frontier: none
variants:
  frontier: curriculum=frontier
  none: curriculum=none
