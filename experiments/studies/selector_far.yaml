# The selector in place of the curriculum, on two tasks that need one.
common: curriculum=none selector=cher_close cores=1 env.workers=0
seeds: [711, 712, 713]
reuse_processes: true
variants:
  maze_far: env=maze_far total_steps=230400
  fetch_pick_high: env=fetch_pick_high total_steps=96000
