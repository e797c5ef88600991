# The presets as a user runs them, one at a time. time_to_success.py runs this beside the peer.
seeds: [121, 122, 123, 124, 125]
score_episodes: 200
variants:
  reach: env=fetch_reach
  push: env=fetch_push
  pick_and_place: env=fetch_pick_and_place
  push_without_knowledge: experiment=push_without_knowledge
