# Every task of the suite with recipe=plain, for about twice the steps that the automatic recipe takes, or more.
common: env=custom recipe=plain cores=1 env.workers=0
jobs: 2
seeds: [2901, 2902]
reuse_processes: true
score_episodes: 100
variants:
  Puck: env.id=examples.puck:Puck-v0 total_steps=10000
  PandaPush: env.id=panda_gym:PandaPush-v3 total_steps=48000
  PandaPickAndPlace: env.id=panda_gym:PandaPickAndPlace-v3 total_steps=10000
  Dense PandaReachJoints: env.id=panda_gym:PandaReachJointsDense-v3 total_steps=10000
  HiddenPush: env.id=experiments.suite:HiddenPush-v0 total_steps=20000
  HiddenPickAndPlace: env.id=experiments.suite:HiddenPickAndPlace-v0 total_steps=12000
  ArmPush: env.id=experiments.suite:ArmPush-v0 total_steps=30000
  PointMaze Medium: env.id=PointMaze_Medium-v3 total_steps=100000
  small arm, joint targets: env.id=experiments.suite:HiddenArm-v0 total_steps=24000
  small arm, steps of the tool: env.id=experiments.suite:HiddenArm-v0 env.kwargs.control=tool total_steps=36000
  small arm, changes of the joints: env.id=experiments.suite:HiddenArm-v0 env.kwargs.control=changes total_steps=24000
  Drawer: env.id=experiments.suite:Drawer-v0 total_steps=22000
  Valve: env.id=experiments.suite:Valve-v0 total_steps=30000
  Push-T: env.id=experiments.suite:PushT-v0 total_steps=100000
  Pillar: env.id=experiments.suite:Pillar-v0 total_steps=90000
  Curling: env.id=experiments.suite:Curling-v0 total_steps=40000
  Sticky: env.id=experiments.suite:Sticky-v0 total_steps=45000
  Distant: env.id=experiments.suite:Distant-v0 total_steps=10000
