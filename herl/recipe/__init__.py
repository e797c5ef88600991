"""`recipe=auto`: choosing settings for a task that has no preset.

`measuring.py` plays the task and returns `Measurements`, with a `TaskStructure` of what `effector.py` and
`shortcuts.py` found. `rules.py` turns those into settings. `logs.py` does the same for recorded episodes.
"""

from herl.recipe.rules import Choice, explain, find_recipe

__all__ = ["Choice", "explain", "find_recipe"]
