# Push from 500 noisy episodes, which these commands record:
#   herl train env=fetch_push seed=1 run_dir=runs/data/push
#   herl record runs/data/push -o runs/data/push.npz --episodes 500 --noise 0.5
common: dataset=runs/data/push.npz total_updates=20000 evaluation.every=20000 evaluation.final_episodes=8
seeds: [301, 302, 303]
score_episodes: 200
variants:
  iql, with the preset's knowledge: env=fetch_push
  gcbc, with the preset's knowledge: env=fetch_push agent=gcbc
  iql, from the id alone: env=custom env.id=FetchPush-v4
