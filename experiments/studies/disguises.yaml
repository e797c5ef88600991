# Whether recipe=auto minds how a task is observed. The baseline is HiddenPush in own_robots.yaml.
common: env=custom cores=1 env.workers=0 env.id=experiments.suite:HiddenPush-v0 total_steps=100000
jobs: 2
seeds: [2901, 2902, 2903]
score_episodes: 200
variants:
  millimetres: env.kwargs.unit=1000
  shuffled: env.kwargs.shuffle=true
  noise of a tenth of the tolerance: env.kwargs.noise=0.005
