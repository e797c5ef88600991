seed: 0
total_steps: 100
stop_at_success: 0.95
run_dir: tests/runs/format_1
resume: null
device: auto
cores: 1
env:
  id: tests.toy_envs:PointReach-v0
  kwargs: {}
  num_envs: 2
  backend: auto
  workers: null
  reduced_physics: false
  strictness: 1.0
  training_goals: null
task:
  max_episode_steps: null
  batched_reward: null
  info_keys: null
  reward_range: null
  ends_on_success: null
  success_key: null
  observation_holds_achieved_goal: null
  task_key: null
  effector: null
  structure: null
  goal_embedding: null
  achieved_goal_indices: null
  state_to_goal: null
  desired_goal_indices: null
  fixed_goal: null
  reward: null
  tolerance: null
inputs:
  goal: both
  achieved_goal: null
  direction_scale: null
  drop_details: false
  clip: 5.0
  min_deviation: 1.0e-06
replay:
  capacity: 200
  gamma: null
  n_step: 1
  symmetries: []
  relay: false
  transform: null
relay:
  share: 0.25
  tolerance: 0.03
  future: 0.8
demonstrations:
  path: null
  minari: null
exploration:
  noise: 0.2
  random_share: 0.2
  relay_share: 0.5
  relay_updates: 20000
learning:
  batch_size: 8
  updates_per_step: 0.1
  warmup_steps: 50
evaluation:
  every: 100
  episodes: 1
  final_episodes: 1
checkpoints:
  every_seconds: 60.0
films:
  every: null
  episodes: 1
agent:
  _target_: herl.agents.SAC
  hidden:
  - 4
  layer_norm: true
  critics: 2
  learning_rate: 0.001
  tau: 0.05
  policy_delay: 2
  averaging: 0.01
  action_penalty: 0.0
  clip_targets: true
  cloning: 0.0
  temperature: 0.02
  learn_temperature: true
  target_entropy: null
goals:
  _target_: herl.replay.GoalMixture
  original: 0.2
  future: 0.6
  final: 0.0
  episode: 0.0
  desired: 0.2
  task: 0.0
  custom: 0.0
  strategy: null
  replay_k: null
  jitter: 0.0
  task_key: null
  task_of: null
  pool_size: 100000
  min_pool_size: 100
selector:
  _target_: herl.replay.CurriculumSelector
  ratio: 2.0
  group_size: 16
  trials: 3
  weight: 1.0
  growth: 0.0001
  max_weight: 100.0
  proximity: desired
  rotation_only: false
  bandwidth: 2.0
sampler:
  _target_: herl.replay.PrioritizedSampler
  alpha: 0.6
  beta: 0.4
  final_beta: 1.0
  beta_updates: 100000
  epsilon: 0.001
window:
  _target_: herl.replay.Window
second_goals: null
actor_sampler: null
