# Environments that herl was not written for. The Panda ones need `pip install panda-gym`.
seeds: [301]
jobs: 2
variants:
  PandaPush: env=custom env.id=panda_gym:PandaPush-v3 stop_at_success=0.9 total_steps=300000
  PointMaze: env=point_maze
  PandaReach: env=custom env.id=panda_gym:PandaReach-v3
  AntMaze, briefly: >-
    env=custom env.id=AntMaze_UMaze-v5 env.num_envs=2 total_steps=3000 evaluation.final_episodes=4
  Block with touch sensors, briefly: >-
    env=custom env.id=HandManipulateBlockRotateXYZ_BooleanTouchSensors-v1 total_steps=2000
    evaluation.final_episodes=4
