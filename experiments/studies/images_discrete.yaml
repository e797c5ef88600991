# Images with discrete actions, from the id alone. It needs minigrid and stable-baselines3.
common: env=custom total_steps=60000
seeds: [301, 302, 303]
score_episodes: 200
variants:
  MiniGrid, two rooms: env.id=examples.minigrid_goals:Rooms
  8 bits as an image: env.id=stable_baselines3.common.envs:BitFlippingEnv env.kwargs.n_bits=8 env.kwargs.image_obs_space=true
