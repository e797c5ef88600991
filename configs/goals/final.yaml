# The goal achieved at the end of the episode.
_target_: herl.replay.GoalMixture
original: 0.2
final: 0.8
