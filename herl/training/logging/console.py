"""A progress bar on a terminal or in a notebook, and plain lines anywhere else."""

import math
import sys

from tqdm import tqdm

from herl.evaluation.rollout import Score
from herl.training.callbacks import Callback, Run


def describe_success(rate: float) -> str:
    return "unavailable" if math.isnan(rate) else f"{rate:.2f}"


class Console(Callback):
    def __init__(self, first_step: int, total_steps: int, unit: str = "step") -> None:
        self.total_steps, self.unit = total_steps, unit
        # A notebook's output is no terminal, but it redraws a line as one does.
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.bar = tqdm(
            initial=first_step,
            total=total_steps,
            file=sys.stdout,
            disable=False if in_notebook else None,
            unit=f" {unit}s",
            unit_scale=True,
            smoothing=0.05,
            dynamic_ncols=not in_notebook,
            bar_format="{desc}{bar} {n_fmt}/{total_fmt}, {rate_noinv_fmt}, at most {remaining} left",
        )

    def on_step(self, run: Run) -> None:
        if not self.bar.disable:
            self.bar.update(min(run.steps, self.total_steps) - self.bar.n)

    def on_evaluation(self, run: Run, score: Score) -> None:
        success, speed = (
            f"success {describe_success(score.success_rate)}",
            run.metrics["time/steps_per_second"],
        )
        outcome = f"{success} of {score.episodes:<3}  return {score.mean_return:7.2f}"
        if not score.episodes:
            success = outcome = f"actor loss {run.metrics.get('loss/actor', math.nan):.3g}"
        if not self.bar.disable:
            self.bar.set_description_str(f"{success} ")
            return
        left = tqdm.format_interval(max(0, self.total_steps - run.steps) / speed)
        print(
            f"{self.unit} {run.steps:>9,}  {outcome}  {speed:5.0f} {self.unit}s/s  at most {left} left",
            flush=True,
        )

    def close(self) -> None:
        self.bar.close()
