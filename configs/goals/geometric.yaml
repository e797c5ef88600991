# Goals achieved soon after, and goals achieved anywhere. It needs no desired goals, so it suits logs.
_target_: herl.replay.GoalMixture
geometric: 0.7
random: 0.3
