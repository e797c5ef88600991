seed: 0
total_steps: 52
stop_at_success: null
run_dir: stored/push_without_relay
resume: null
start_from: null
device: auto
cores: 1
env:
  id: FetchPush-v4
  kwargs: {}
  num_envs: 2
  backend: auto
  workers: null
  reduced_physics: true
  end_on_drop: false
  action_repeat: 1
  strictness: 1.33
  training_goals: null
task:
  max_episode_steps: 10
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
  goal: relative
  achieved_goal: null
  direction_scale: 0.03
  drop_details: true
  rotations: false
  clip: 5.0
  min_deviation: 0.01
actions:
  relative: null
replay:
  capacity: 500
  gamma: 0.95
  n_step: 3
  shaping: 0.0
  symmetries:
  - left_right
  - front_back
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
  relay_updates: 5000
  spread: 1.0
  correlation: 0.0
  detour_rate: 0.0
learning:
  batch_size: 32
  updates_per_step: 0.1
  warmup_steps: 0
evaluation:
  every: 9600
  episodes: 1
  final_episodes: 1
checkpoints:
  every_seconds: 60.0
films:
  every: null
  episodes: 1
ray:
  collectors: 0
  address: auto
agent:
  _target_: herl.agents.FastDDPG
  hidden:
  - 8
  - 8
  layer_norm: true
  critics: 1
  learning_rate: 0.003
  tau: 0.15
  policy_delay: 2
  averaging: 0.01
  action_penalty: 0.5
  clip_targets: true
  cloning: 0.0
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
  jitter: 0.03
  task_key: null
  task_of: null
  pool_size: 100000
  min_pool_size: 100
selector: null
sampler:
  _target_: herl.replay.MovingSampler
  share: 0.5
  threshold: 0.005
  horizon: 5
  travel_share: 0.7
  max_travel: 0.3
window:
  _target_: herl.replay.Window
second_goals: null
actor_sampler: null
