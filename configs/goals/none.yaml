# Plain replay: every row keeps its own goal.
_target_: herl.replay.GoalMixture
original: 1.0
