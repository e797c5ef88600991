# A key's default is the default of the argument that it sets. `herl train --cfg` prints them all.
defaults:
  - recipe: plain
  - agent: ddpg
  - curriculum: none
  - goals: mixed
  - selector: none
  - sampler: uniform
  - window: all
  - goals@actor_goals: null
  - goals@second_goals: null
  - sampler@actor_sampler: null
  # A preset picks options above, and sets only keys that every option has. So any override combines with it.
  # If nobody picks one, it is custom where an env.id or a dataset is given, and otherwise fetch_reach.
  - env: null
  - experiment: null
  - _self_
