# OGBench's point mazes. ogbench_data.py makes the datasets, and ogbench_score.py then scores the runs.
common: env=custom total_updates=10000 evaluation.every=10000 evaluation.final_episodes=8
seeds: [301, 302, 303]
variants:
  medium: env.id=ogbench:pointmaze-medium-v0 dataset=runs/data/pointmaze-medium-navigate.npz
  large: env.id=ogbench:pointmaze-large-v0 dataset=runs/data/pointmaze-large-navigate.npz
