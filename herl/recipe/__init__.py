"""The automatic recipe: play a task briefly, and choose its settings from what that shows.

`measuring.py` plays, and gathers what the others find: `arm.py` an arm, `effector.py` what pushes an object,
and `steering.py` how `script.py` can work that effector. `rules.py` turns those into settings. `logs.py` does
the same for recorded episodes.
"""

from herl.recipe.rules import Choice, explain, find_recipe

__all__ = ["Choice", "explain", "find_recipe"]
