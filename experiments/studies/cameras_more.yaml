# Two more seeds of Reach, because those of cameras.yaml led to its stricter tolerance.
seeds: [304, 305]
score_episodes: 200
variants:
  Reach: env=fetch_reach_camera
