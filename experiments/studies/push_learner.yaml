# The size of the learner for Push. Run it on two idle cores.
common: env=fetch_push
seeds: [3001, 3002, 3003, 3004, 3005, 3006, 3007, 3008, 3009, 3010]
reuse_processes: true
variants:
  preset: ""
  batch 128: learning.batch_size=128
  batch 128, twice the updates: learning.batch_size=128 learning.updates_per_step=1
  batch 512: learning.batch_size=512
  half the updates: learning.updates_per_step=0.25
  twice the updates: learning.updates_per_step=1
  width 96: agent.hidden=[96,96,96]
