# Goals achieved later in the same episode.
_target_: herl.replay.GoalMixture
original: 0.2
future: 0.8
