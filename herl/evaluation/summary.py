"""A finished policy's score, with its uncertainty."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from herl.agents.policy import Policy
from herl.core.types import Array
from herl.envs import Description
from herl.envs.description import ANY_SUCCESS, SUCCESS_KEYS
from herl.envs.perturbation.settings import Perturbations
from herl.envs.perturbation.vector import make_perturbed_env
from herl.evaluation.rollout import Score, score

NORMAL_QUANTILE = 1.959964
"""95% of a normal distribution lies within this many standard deviations of its mean."""


def wilson_interval(rate: float, count: int, quantile: float = NORMAL_QUANTILE) -> tuple[float, float]:
    """The interval of a rate over `count` trials (Wilson 1927). It keeps a width at 0 and at 1."""
    prior = quantile**2 / count
    centre = (rate + prior / 2) / (1 + prior)
    radius = math.sqrt(prior * rate * (1 - rate) + prior**2 / 4) / (1 + prior)
    return max(0.0, min(rate, centre - radius)), min(1.0, max(rate, centre + radius))


def score_policy(
    policy: Policy,
    description: Description,
    seeds: Sequence[int],
    workers: int,
    perturb: Perturbations,
    backend: str,
) -> Score:
    """Any but a stock robot may exist only once, so it gets one instance, or one in each worker process."""
    count = max(1, workers)
    if description.supports_direct:
        count = max(count, 4 if backend == "gymnasium" else 25)
    count = 1 if description.single_instance else min(len(seeds), count)
    with closing(make_perturbed_env(description, count, perturb, backend=backend, workers=workers)) as envs:
        result = score(policy, envs, description.task, seeds)
    is_reported = result.ever_success.any() or any(f"info/{key}" in result.info for key in SUCCESS_KEYS)
    if description.success_key != ANY_SUCCESS or is_reported:
        return result
    return replace(result, success=result.success * np.nan, ever_success=result.success * np.nan)


def summarize(result: Score, description: Description, perturb: Perturbations) -> dict[str, Any]:
    """Plain values, fit for JSON. Whatever the environment does not report is None."""
    summary: dict[str, Any] = {"env_id": description.spec.id, "episodes": result.episodes}
    changes = {"settings": description.changes, "perturb": str(perturb)}
    summary |= {key: text for key, text in changes.items() if text}
    summary["stock"] = isinstance(description.blueprint.source, Registration) and not any(changes.values())
    for name, outcomes in {"success": result.success, "ever_success": result.ever_success}.items():
        rate = summary[f"{name}_rate"] = _mean(outcomes)
        summary[f"{name}_interval"] = None if rate is None else wilson_interval(rate, result.episodes)
    return summary | {
        "mean_return": _mean(result.returns),
        "return_deviation": float(result.returns.std()),
        "mean_final_distance": _mean(result.distance),
    }


def describe_score(summary: dict[str, Any]) -> str:
    """What `summarize` gave, for a person to read."""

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
        f"{summary['episodes']} episode{'s' * (summary['episodes'] > 1)} of {played}",
        f"success at the last step  {rate('success')}",
        f"success at any step       {rate('ever_success')}",
        f"return                    {summary['mean_return']:.2f} +- {summary['return_deviation']:.2f}",
    ]
    if summary["mean_final_distance"] is not None:
        lines.append(f"final distance to goal    {summary['mean_final_distance']:.4f}")
    return "\n".join(lines)


def _mean(values: Array) -> float | None:
    mean = float(values.mean())
    return None if math.isnan(mean) else mean
