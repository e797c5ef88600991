"""Old import paths."""  # until merged

from herl.envs.wrappers import GoalFromInfo, apply_hooks, makes_reward, replaces_reward, sparse_reward  # noqa: F401  # until merged
