# High goals with and without the curriculum, until 40 episodes confirm 0.95.
common: env=fetch_pick_high total_steps=128000 cores=1 env.workers=0
seeds: [701, 702, 703, 704, 705]
reuse_processes: true
compare:
  frontier: none
variants:
  frontier: curriculum=frontier
  none: curriculum=none
