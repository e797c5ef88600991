# Transitions by their TD error, with importance weights.
_target_: herl.replay.PrioritizedSampler
