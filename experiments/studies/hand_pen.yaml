# One seed of the Pen preset, far short of its own budget.
common: env=hand_pen total_steps=384000 stop_at_success=null evaluation.final_episodes=32
seeds: [411]
jobs: 2
score_episodes: 200
variants:
  Pen: ""
