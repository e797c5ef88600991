# The selector in place of the curriculum, on two tasks that need one.
common: cores=1 env.workers=0
seeds: [711, 712, 713]
reuse_processes: true
variants:
  maze_far, frontier: env=maze_far total_steps=230400
  maze_far, selector: env=maze_far total_steps=230400 curriculum=none selector=cher_close
  fetch_pick_high, frontier: env=fetch_pick_high total_steps=64000
  fetch_pick_high, selector: env=fetch_pick_high total_steps=64000 curriculum=none selector=cher_close
