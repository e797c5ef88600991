"""Simulate whole runs of policies whose success rate is known, under herl's own evaluator.

    python experiments/stopping_rule.py

Each episode is a toss of a coin. It writes `results/stopping_rule.json`.
"""

from unittest import mock

import numpy as np

from herl.evaluation import evaluator
from herl.evaluation.rollout import Score

RUNS, EVALUATIONS = 1000, 200
CASES = {0.95: (0.85, 0.9, 0.92, 0.95, 0.97, 0.99), 0.9: (0.85, 0.9, 0.95), 0.5: (0.45, 0.5, 0.6)}
"""True success rates for each target."""


def simulate(
    rate: float, target: float, runs: int, evaluations: int = EVALUATIONS, episodes: int = 8
) -> dict:
    """Means over runs with `episodes` in each periodic evaluation, which is also how many play at once."""
    random, played = np.random.default_rng(0), []

    def toss(policy, envs, task, seeds, is_enough=None):
        won = random.random(len(seeds)) < rate
        ends = range(episodes, len(won), episodes) if is_enough else ()
        won = won[: next((end for end in ends if is_enough(won[:end].sum(), end)), None)]
        played.append(len(won))
        return Score(won, won, won, won)

    curves, solved = [], []
    with mock.patch.object(evaluator, "score", toss):
        for seed in range(runs):
            judge, curve, is_solved = (
                evaluator.Evaluator(None, object(), None, seed, target, 1, episodes, 100),
                [],
                False,
            )
            while not is_solved and len(curve) < evaluations:
                score, is_solved = judge.evaluate(len(curve), last=len(curve) == evaluations - 1)
                curve.append(score.success_rate)
            curves.append(curve)
            solved.append(is_solved)
    return {
        "solved": np.mean(solved),
        "reported": np.mean([curve[-1] for curve in curves]),
        "first point": np.mean([curve[0] for curve in curves]),
        "all points": np.concatenate(curves).mean(),
        "evaluations": np.mean([len(curve) for curve in curves]),
        "episodes": sum(played) / runs,
    }


if __name__ == "__main__":
    from study import write_result

    results = {}
    for target, rates in CASES.items():
        for rate in rates:
            name = f"target {target}, true rate {rate}"
            results[name] = {key: round(float(mean), 3) for key, mean in simulate(rate, target, RUNS).items()}
            print(name, results[name], flush=True)
    write_result("stopping_rule", {"runs": RUNS, "most evaluations": EVALUATIONS, "cases": results})
