# One seed of the Block preset, far short of its own budget.
common: env=hand_block total_steps=1024000 stop_at_success=null evaluation.final_episodes=32
seeds: [411]
jobs: 2
score_episodes: 200
variants:
  Block: ""
