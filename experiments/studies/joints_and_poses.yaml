# Goals that are not a point, by their id alone. Push-T needs `pip install gym-pusht`.
# The recipe for poses was developed on Push-T, with seed 0.
common: env=custom cores=1 env.workers=0
jobs: 2
seeds: [3301, 3302, 3303]
score_episodes: 200
variants:
  Drawer: env.id=experiments.suite:Drawer-v0
  Valve: env.id=experiments.suite:Valve-v0
  Push-T: env.id=experiments.suite:PushT-v0 total_steps=500000
