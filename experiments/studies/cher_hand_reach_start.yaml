# The first fifth of the CHER paper's HandReach, on reduced physics.
extends: cher_hand_reach
common: experiment=cher_hand_reach total_steps=1000000 env.reduced_physics=true evaluation.final_episodes=200
score_episodes: 0
