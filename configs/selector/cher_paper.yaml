# As each worker chooses in the code of Fang et al. 2019: 64 from 128, close to the achieved goal.
defaults:
  - cher
  - _self_
group_size: 64
proximity: achieved
# Their weight reaches this in an epoch of 2,000 batches, and then starts again.
max_weight: 1.22
