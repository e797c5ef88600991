# PickAndPlace with 50 successful episodes of a trained policy. Record them first:
#   herl train env=fetch_pick_and_place seed=121 run_dir=runs/teacher
#   herl record runs/teacher -o runs/shown.npz --episodes 50 --successful
common: >-
  env=fetch_pick_and_place stop_at_success=0.9 total_steps=240000
  evaluation.every=9600 evaluation.episodes=10 evaluation.final_episodes=40
seeds: [201, 202, 203]
jobs: 2
variants:
  none: ""
  in the buffer: demonstrations.path=runs/shown.npz
  in the buffer and cloned: demonstrations.path=runs/shown.npz agent.cloning=1
