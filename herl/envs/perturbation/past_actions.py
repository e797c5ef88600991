"""Old import paths."""  # until merged

from herl.envs.past_actions import WithPastActions, episode_with_past_actions, symmetry_with_past_actions  # noqa: F401  # until merged
