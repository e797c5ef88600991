# The selector in place of the curriculum. It keeps the third of its candidates that is nearest to the desired goal, and
# so nearly every original goal. The control only raises their share as far, from 20% to 60%.
common: env=fetch_pick_high total_steps=64000 cores=1 env.workers=0
seeds: [711, 712, 713, 714, 715]
reuse_processes: true
compare:
  selector: frontier
variants:
  frontier: ""
  selector: curriculum=none selector=cher_close
  more original goals: curriculum=none goals.original=1.2
