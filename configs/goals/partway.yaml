# Mostly goals on the way to those of other episodes. It needs a dense reward, such as replay.shaping gives.
# Under that reward and future goals, the Hand's object passes through its goal and leaves again.
_target_: herl.replay.GoalMixture
original: 0.1
future: 0.25
partway: 0.65
