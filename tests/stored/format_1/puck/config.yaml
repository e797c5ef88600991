seed: 0
total_steps: 130
stop_at_success: null
run_dir: stored/puck
resume: null
start_from: null
device: auto
cores: 1
env:
  id: examples.puck:Puck-v0
  kwargs: {}
  num_envs: 2
  backend: auto
  workers: null
  reduced_physics: false
  end_on_drop: false
  action_repeat: 1
  strictness: 1.5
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
  structure:
    _target_: examples.puck.structure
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
  rotations: false
  clip: 5.0
  min_deviation: 1.0e-06
actions:
  relative: null
replay:
  capacity: 500
  gamma: null
  n_step: 1
  shaping: 0.0
  symmetries:
  - x
  - 'y'
  relay: true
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
  batch_size: 32
  updates_per_step: 0.1
  warmup_steps: 0
evaluation:
  every: 5000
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
  _target_: herl.agents.TD3
  hidden:
  - 8
  - 8
  layer_norm: true
  critics: 2
  learning_rate: 0.001
  tau: 0.05
  policy_delay: 2
  averaging: 0.01
  action_penalty: 0.1
  clip_targets: true
  cloning: 0.0
  smoothing: 0.2
  smoothing_clip: 0.5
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
selector: null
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
