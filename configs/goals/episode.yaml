# Goals achieved at any time in the same episode.
_target_: herl.replay.GoalMixture
original: 0.2
episode: 0.8
