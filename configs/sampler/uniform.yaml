# Every row is equally likely.
_target_: herl.replay.Sampler
