# Episodes by how far their achieved goal travelled.
_target_: herl.replay.EnergySampler
