# OGBench's single cube, with the cube's position as the goal. The tolerance is the environment's own.
# ogbench_data.py makes the dataset, here of 150 episodes, and ogbench_score.py then scores the runs.
common: >-
  env=custom env.id=ogbench:cube-single-v0 task.achieved_goal_indices=[19,20,21] task.tolerance=0.4
  dataset=runs/data/cube-single-play.npz total_updates=30000 evaluation.every=30000 evaluation.final_episodes=8
seeds: [301, 302, 303]
variants:
  iql: ""
