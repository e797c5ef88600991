# Equally likely episodes, with a few rows of each.
_target_: herl.replay.EpisodeSampler
