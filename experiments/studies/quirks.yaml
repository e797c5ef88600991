# One small environment for each quirk that probing must find, with no setting but its id.
common: env=custom cores=1
seeds: [301]
variants:
  Wrapped: env.id=tests.toy_envs:Wrapped-v0
  SingleGoal: env.id=tests.toy_envs:SingleGoal-v0
  WrongBatch: env.id=tests.toy_envs:WrongBatch-v0
  Asymmetric: env.id=tests.toy_envs:Asymmetric-v0
  NeedsInfo: env.id=tests.toy_envs:NeedsInfo-v0
  ZeroOne: env.id=tests.toy_envs:ZeroOne-v0
  Dense: env.id=tests.toy_envs:Dense-v0
  OmittedPenalty: env.id=tests.toy_envs:OmittedPenalty-v0
  EndsOnSuccess: env.id=tests.toy_envs:EndsOnSuccess-v0
  DenseEndsOnSuccess: env.id=tests.toy_envs:DenseEndsOnSuccess-v0
  OwnEnding: env.id=tests.toy_envs:OwnEnding-v0
  Crash: env.id=tests.toy_envs:Crash-v0
  SuccessOrCrash: env.id=tests.toy_envs:SuccessOrCrash-v0
  VaryingLength: env.id=tests.toy_envs:VaryingLength-v0
  MovingGoal: env.id=tests.toy_envs:MovingGoal-v0
  JumpingGoal: env.id=tests.toy_envs:JumpingGoal-v0
  OddUnits: env.id=tests.toy_envs:OddUnits-v0
  Nested: env.id=tests.toy_envs:Nested-v0
  DiscreteGoal: env.id=tests.toy_envs:DiscreteGoal-v0
  ReusedArrays: env.id=tests.toy_envs:ReusedArrays-v0
  HiddenPosition: env.id=tests.toy_envs:HiddenPosition-v0
