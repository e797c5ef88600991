# The selector in place of the curriculum, on the far maze.
common: env=maze_far total_steps=230400 cores=1 env.workers=0
seeds: [711, 712, 713]
reuse_processes: true
variants:
  frontier: ""
  selector: curriculum=none selector=cher_close
