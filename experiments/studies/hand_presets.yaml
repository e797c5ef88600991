# Three of the Hand's presets in full. This seed confirmed that they do as well without the parts that showed no gain.
seeds: [3201]
jobs: 2
score_episodes: 400
variants:
  Pen: env=hand_pen
  HandReach: env=hand_reach total_steps=576000
  Egg: env=hand_egg
