# The groups that an override or a preset can choose an option for. `herl train --cfg` prints every key.
# The keys' defaults are in herl/config/keys.py, and the groups' default options in herl/config/groups.py.
defaults:
  - recipe: plain
  - agent: null
  - curriculum: null
  - goals: null
  - selector: null
  - sampler: null
  - window: null
  - goals@actor_goals: null
  - goals@second_goals: null
  - sampler@actor_sampler: null
  # A preset picks options above, and sets only keys that every option has. So any override combines with it.
  # If nobody picks one, it is custom where an env.id or a dataset is given, and otherwise fetch_reach.
  - env: null
  - experiment: null
  - _self_
