# Robots given by their id alone, with recipe=auto. The Panda ones need `pip install panda-gym`.
# The settings were tuned on the two Fetch tasks, the arm and the maze. The measurements were tried on all.
common: env=custom cores=1 env.workers=0
jobs: 2
seeds: [2901, 2902, 2903]
score_episodes: 200
variants:
  Puck: env.id=examples.puck:Puck-v0 total_steps=100000
  PandaPush: env.id=panda_gym:PandaPush-v3 total_steps=100000
  PandaPickAndPlace: env.id=panda_gym:PandaPickAndPlace-v3 total_steps=300000
  HiddenPush: env.id=experiments.suite:HiddenPush-v0 total_steps=100000
  HiddenPickAndPlace: env.id=experiments.suite:HiddenPickAndPlace-v0 total_steps=300000
  ArmPush: env.id=experiments.suite:ArmPush-v0 total_steps=100000
  Dense PandaReachJoints: env.id=panda_gym:PandaReachJointsDense-v3 total_steps=100000
