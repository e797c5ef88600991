recipe: plain
seed: 3
total_steps: 130
dataset: null
total_updates: null
waypoints: 0
stop_at_success: null
run_dir: runs/images
resume: null
start_from: null
device: auto
cores: 1
env:
  id: tests.image_envs:Spot
  kwargs: {}
  num_envs: 2
  backend: auto
  workers: null
  reduced_physics: false
  end_on_drop: false
  action_repeat: 1
  policy_repeats: false
  strictness: 1.0
  training_goals: null
task:
  max_episode_steps: 20
  batched_reward: null
  info_keys: null
  reward_range: null
  ends_on_success: null
  success_key: null
  observation_holds_achieved_goal: null
  task_key: null
  training_only: null
  effector: null
  structure: null
  goal_embedding: null
  achieved_goal_indices: null
  state_to_goal: null
  desired_goal_indices: null
  fixed_goal: null
  goal_in_info: null
  reward: null
  tolerance: null
perturb:
  action_delay: 0
  action_noise: 0.0
  observation_noise: 0.0
  mass: 1.0
  friction: 1.0
  actuator_gain: 1.0
inputs:
  goal: both
  achieved_goal: null
  direction_scale: null
  drop_details: false
  rotations: false
  clip: 5.0
  min_deviation: 1.0e-06
  effector_direction: true
  effector_gap: false
  detail_weight: 1.0
  min_aspect: 0.0
  mismatch: false
  touch: false
actions:
  relative: null
  scale: 1.0
images:
  features: 4
  shift: null
  encoder: null
student:
  hidden:
  - 128
  - 128
  learning_rate: 0.001
  batch_size: 64
  update_share: 0.5
  acting_share: 0.5
replay:
  capacity: 1000000
  gamma: null
  n_step: 1
  shaping: 0.0
  symmetries: []
  symmetry_updates: null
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
  spread: 1.0
  correlation: 0.0
  detour_rate: 0.0
learning:
  batch_size: 16
  updates_per_step: 0.1
  warmup_steps: 40
evaluation:
  every: 1000
  episodes: 1
  final_episodes: 2
checkpoints:
  every_seconds: 60.0
films:
  every: null
  episodes: 1
tracking:
  wandb: null
  mlflow: null
ray:
  collectors: 0
  address: auto
agent:
  _target_: herl.agents.DDPG
  hidden:
  - 8
  layer_norm: true
  learning_rate: 0.001
  tau: 0.05
  averaging: 0.01
  clip_targets: true
  compiled: true
  critics: 1
  policy_delay: 2
  action_penalty: 0.1
  cloning: 0.0
  halving_updates: null
  dynamics_weight: 0.0
curriculum: null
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
  geometric: 0.0
  horizon: 20.0
  random: 0.0
  partway: 0.0
selector: null
sampler:
  _target_: herl.replay.Sampler
window:
  _target_: herl.replay.Window
actor_goals: null
second_goals: null
actor_sampler: null
