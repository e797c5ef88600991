"""Finding out how an environment behaves, by playing it. The code that steps environments never imports this.

Start with `describing.py`. It probes a spare instance by asking these questions in turn:

- `layout.py`: where are the goals?
- `safety.py`: may it be a real robot, and can two instances share a process?
- `evidence.py`: how long are the episodes, and is the achieved goal noisy? `planting.py` adds successes.
- `rewards.py`: how are goals rewarded, and do they end episodes? The answer is a `ProbedTask`.
- `observations.py`: does the observation contain either goal?

`auditing.py` tests the answers on real transitions. All of them, and the recipe, play through `playing.py`.
"""
