# The Slide preset with one part taken out.
common: >-
  env=fetch_slide stop_at_success=null total_steps=288000 cores=1 env.workers=0
  evaluation.every=288000 evaluation.final_episodes=200
seeds: [1, 2, 3, 4]
variants:
  the preset: ""
  sampler=uniform: sampler=uniform
  goals=future: goals=future
  the default exploration: exploration.noise=0.2 exploration.spread=1 exploration.random_share=0.2
