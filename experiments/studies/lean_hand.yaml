# The Hand's presets in full, without the parts that showed no gain in the short ablations.
# Each noise is the geometric mean of the preset's range.
common: exploration.spread=1 inputs.drop_details=false
seeds: [3201]
jobs: 2
score_episodes: 400
variants:
  Block: env=hand_block exploration.noise=0.2 exploration.detour_rate=0 env.end_on_drop=false
  Pen: env=hand_pen exploration.noise=0.26 exploration.detour_rate=0 env.end_on_drop=false env.strictness=1
  HandReach: env=hand_reach exploration.noise=0.26 total_steps=576000
