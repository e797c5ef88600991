# Plain replay: every transition keeps its own goal.
_target_: herl.replay.GoalMixture
original: 1.0
