# High goals with and without the curriculum. The relay knows where the gripper is, so it is also left out.
common: env=fetch_pick_high
seeds: [701, 702, 703, 704, 705]
score_episodes: 200
compare:
  frontier: none
  frontier, no relay: none, no relay
variants:
  frontier: curriculum=frontier
  none: curriculum=none
  frontier, no relay: curriculum=frontier replay.relay=false total_steps=1000000
  none, no relay: curriculum=none replay.relay=false total_steps=1000000
