# Mostly transitions and episodes in which the achieved goal moves.
_target_: herl.replay.MovingSampler
