# The Slide preset, until 100 stock episodes confirm 0.75.
common: env=fetch_slide total_steps=576000
seeds: [421, 422, 423]
jobs: 2
score_episodes: 200
variants:
  Slide: ""
