# Half the goals are those of other episodes, for tasks whose goals lie further than most episodes get.
_target_: herl.replay.GoalMixture
original: 0.2
future: 0.3
desired: 0.5
