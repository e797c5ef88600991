# Mostly transitions around the steps at which the achieved goal speeds up. For goals in metres.
_target_: herl.replay.ImpactSampler
threshold: 0.002
horizon: 3
