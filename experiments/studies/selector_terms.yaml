# The selector's terms, under the rules of selector_hand_reach.yaml.
common: >-
  env=hand_reach stop_at_success=0.7 total_steps=230400
  evaluation.every=9600 evaluation.episodes=24 evaluation.final_episodes=40
seeds: [501, 502, 503]
jobs: 2
compare:
  diversity alone: none
  close to the achieved goal: none
  the schedule: none
variants:
  none: selector=none
  diversity alone: selector=cher_close selector.weight=0
  close to the achieved goal: selector=cher_close selector.proximity=achieved
  the schedule: selector=cher
