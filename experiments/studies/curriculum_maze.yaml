# The far maze with and without the curriculum, until fresh episodes confirm 0.95.
common: env=maze_far total_steps=614400 cores=1 env.workers=0
seeds: [701, 702, 703, 704, 705]
reuse_processes: true
compare:
  frontier: none
variants:
  frontier: curriculum=frontier
  none: curriculum=none
