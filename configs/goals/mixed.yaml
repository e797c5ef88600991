# Future goals, and goals that were wanted in other episodes.
_target_: herl.replay.GoalMixture
original: 0.2
future: 0.6
desired: 0.2
