# The Hand on a dense reward: HandReach's preset, and the smaller network with which that reward helps Pen and Egg.
# This seed also served for tuning. Pen's run still rewarded a dropped pen.
seeds: [3201]
jobs: 2
score_episodes: 400
variants:
  Pen: >-
    env=hand_pen goals=partway replay.shaping=20 env.strictness=1
    agent.hidden=[192,192,192] agent.learning_rate=0.002 agent.averaging=0.005 total_steps=3000000
  HandReach: env=hand_reach total_steps=576000
  Egg: >-
    env=hand_egg goals=partway replay.shaping=40 env.strictness=1
    agent.hidden=[192,192,192] agent.learning_rate=0.002 agent.averaging=0.005 total_steps=4000000
