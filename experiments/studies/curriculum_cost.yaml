# What the curriculum costs on tasks that do not need it.
common: cores=1 env.workers=0
reuse_processes: true
seeds: [711, 712, 713, 714, 715]
compare:
  Push, frontier: Push
  PickAndPlace, frontier: PickAndPlace
variants:
  Push: env=fetch_push
  Push, frontier: env=fetch_push curriculum=frontier
  PickAndPlace: env=fetch_pick_and_place
  PickAndPlace, frontier: env=fetch_pick_and_place curriculum=frontier
