# High goals with and without the curriculum, until fresh episodes confirm 0.95.
common: env=fetch_pick_high total_steps=192000 cores=1 env.workers=0
seeds: [711, 712, 713, 714, 715]
reuse_processes: true
compare:
  frontier: none
variants:
  frontier: curriculum=frontier
  none: curriculum=none
