# One seed of the Egg preset, far short of its own budget.
common: env=hand_egg total_steps=2048000 stop_at_success=null evaluation.final_episodes=32
seeds: [412]
jobs: 2
score_episodes: 200
variants:
  Egg: ""
