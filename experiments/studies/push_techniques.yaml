# The Push preset with one replay technique changed.
common: >-
  env=fetch_push stop_at_success=0.9 total_steps=115200
  evaluation.every=9600 evaluation.episodes=10 evaluation.final_episodes=40
seeds: [201, 202, 203]
jobs: 2
compare:
  replay.n_step=1: the preset
  sampler=uniform: the preset
  sampler=prioritized: the preset
  sampler=energy: the preset
  sampler=episodes: the preset
  window=ere: the preset
  selector=cher: the preset
  second_goals=task: the preset
variants:
  the preset: ""
  replay.n_step=1: replay.n_step=1
  sampler=uniform: sampler=uniform
  sampler=prioritized: sampler=prioritized
  sampler=energy: sampler=energy
  sampler=episodes: sampler=episodes
  window=ere: window=ere
  selector=cher: selector=cher
  second_goals=task: second_goals=task
