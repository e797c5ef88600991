# The camera presets, as they are shipped.
seeds: [301, 302, 303]
score_episodes: 200
variants:
  Reach: env=fetch_reach_camera
  Push: env=fetch_push_camera
