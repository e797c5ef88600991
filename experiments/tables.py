"""The Markdown tables of a study, from its runs by variant and seed."""

import statistics

import numpy as np

RESAMPLES = 10_000


def table(variants: dict[str, dict[int, dict]]) -> str:
    """Medians and every seed. A run that spent its budget is marked with >, and counts with that budget."""

    def cell(runs: list[dict], key: str, unit: float, form: str, bound: bool = True) -> str:
        def mark(solved: bool) -> str:
            return ">" if bound and not solved else ""

        each = ", ".join(f"{mark(run['solved'])}{run[key] / unit:{form}}" for run in runs)
        middle = statistics.median(run[key] for run in runs) / unit
        most_solved = 2 * sum(run["solved"] for run in runs) > len(runs)
        return f"**{mark(most_solved)}{middle:{form}}** ({each})" if len(runs) > 1 else each

    lines = ["| Variant | Thousand steps | Seconds | Success |", "|---|---|---|---|"]
    for name, by_seed in variants.items():
        runs = list(by_seed.values())
        success = "scored_success" if "scored_success" in runs[0] else "last_success"
        cells = (
            cell(runs, "env_steps", 1000, ".0f"),
            cell(runs, "seconds", 1, ".0f"),
            cell(runs, success, 1, ".2f", bound=False),
        )
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def ratio_table(variants: dict[str, dict[int, dict]], baselines: dict[str, str]) -> str:
    """Each variant's mean over its baseline's, with a 95% bootstrap interval over the seeds of both."""

    def cell(names: tuple[str, str], key: str) -> str:
        random = np.random.default_rng(0)
        own, base = (np.array([run[key] for run in variants[name].values()]) for name in names)
        means = [random.choice(values, (RESAMPLES, len(values))).mean(axis=1) for values in (own, base)]
        low, high = np.percentile(means[0] / means[1], [2.5, 97.5])
        return f"**{own.mean() / base.mean():.2f}** ({low:.2f} to {high:.2f})"

    lines = ["| Variant | Against | Ratio of steps | Ratio of seconds |", "|---|---|---|---|"]
    for names in baselines.items():
        lines.append(f"| {' | '.join([*names, cell(names, 'env_steps'), cell(names, 'seconds')])} |")
    return "\n".join(lines)
