# The robots of own_robots.yaml with recipe=plain.
common: env=custom recipe=plain cores=1 env.workers=0
seeds: [402, 403, 404]
score_episodes: 200
time_limit: {times: 5, of: own_robots}
variants:
  Puck: env.id=examples.puck:Puck-v0 total_steps=200000
  PandaPush: env.id=panda_gym:PandaPush-v3 total_steps=200000
  PandaPickAndPlace: env.id=panda_gym:PandaPickAndPlace-v3 total_steps=300000
  HiddenPush: env.id=experiments.suite:HiddenPush-v0 total_steps=200000
  HiddenPickAndPlace: env.id=experiments.suite:HiddenPickAndPlace-v0 total_steps=300000
  ArmPush: env.id=experiments.suite:ArmPush-v0 total_steps=200000
  Dense PandaReachJoints: env.id=panda_gym:PandaReachJointsDense-v3 total_steps=200000
