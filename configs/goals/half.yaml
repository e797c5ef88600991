# Half the transitions keep their own goal. Late in a long run, future goals are mostly too easy to teach anything.
_target_: herl.replay.GoalMixture
original: 0.5
future: 0.5
