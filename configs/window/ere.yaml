# Batches reach less and less far back, in cycles.
_target_: herl.replay.RecentWindow
