# Equally likely episodes, with a few transitions of each.
_target_: herl.replay.EpisodeSampler
