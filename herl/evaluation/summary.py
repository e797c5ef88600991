"""Summarizing a score for `herl eval`."""

import math
from typing import Any

from gymnasium.envs.registration import EnvSpec as Registration

from herl.core import Array
from herl.envs import Description, Perturbations
from herl.evaluation.rollout import Score
from herl.evaluation.statistics import wilson_interval


def summarize(result: Score, description: Description, perturb: Perturbations) -> dict[str, Any]:
    """The score as plain values for JSON. Whatever the environment does not report is None."""
    summary: dict[str, Any] = {"env_id": description.spec.id, "episodes": result.episodes}
    changes = {"settings": description.changes, "perturb": str(perturb)}
    summary |= {key: text for key, text in changes.items() if text}
    summary["stock"] = isinstance(description.blueprint.source, Registration) and not any(changes.values())
    for name, outcomes in {"success": result.success, "ever_success": result.ever_success}.items():
        rate = summary[f"{name}_rate"] = _mean(outcomes)
        summary[f"{name}_interval"] = None if rate is None else wilson_interval(rate, result.episodes)
    summary |= {"mean_return": _mean(result.returns), "return_deviation": float(result.returns.std())}
    return summary | {"mean_final_distance": _mean(result.distance)}


def describe_score(summary: dict[str, Any]) -> str:
    """The result of `summarize` as text for a person to read."""

    def rate(name: str) -> str:
        if summary[f"{name}_rate"] is None:
            return "unavailable: the environment does not report it"
        low, high = summary[f"{name}_interval"]
        return f"{summary[f'{name}_rate']:.3f}  (95% interval {low:.3f} to {high:.3f})"

    played = summary["env_id"]
    if changes := " ".join(summary[key] for key in ("settings", "perturb") if key in summary):
        played += f" with {changes}"
    elif summary["stock"]:
        played = f"the stock {played}"
    lines = [
        f"{summary['episodes']} {'episode' if summary['episodes'] == 1 else 'episodes'} of {played}",
        f"success                 {rate('success')}",
        f"success at any step     {rate('ever_success')}",
        f"return                  {summary['mean_return']:.2f} +- {summary['return_deviation']:.2f}",
    ]
    if summary["mean_final_distance"] is not None:
        lines.append(f"final distance to goal  {summary['mean_final_distance']:.4f}")
    return "\n".join(lines)


def _mean(values: Array) -> float | None:
    mean = float(values.mean())
    return None if math.isnan(mean) else mean
