# Every transition is equally likely.
_target_: herl.replay.Sampler
