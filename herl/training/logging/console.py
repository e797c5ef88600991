"""A progress bar on a terminal, and plain lines anywhere else."""

import math
import sys

from tqdm import tqdm

from herl.evaluation.evaluator import Score


def describe_success(rate: float) -> str:
    return "unavailable" if math.isnan(rate) else f"{rate:.2f}"


class Console:
    def __init__(self, first_step: int, total_steps: int) -> None:
        self.total_steps = total_steps
        self.bar = tqdm(
            initial=first_step,
            total=total_steps,
            file=sys.stdout,
            disable=None,
            unit=" steps",
            unit_scale=True,
            smoothing=0.05,
            dynamic_ncols=True,
            bar_format="{desc}{bar} {n_fmt}/{total_fmt}, {rate_noinv_fmt}, at most {remaining} left",
        )

    def advance(self, steps: int) -> None:
        if not self.bar.disable:
            self.bar.update(min(steps, self.total_steps) - self.bar.n)

    def show(self, steps: int, score: Score, speed: float) -> None:
        success = f"success {describe_success(score.success_rate)}"
        if not self.bar.disable:
            self.bar.set_description_str(f"{success} ")
            return
        left = tqdm.format_interval(max(0, self.total_steps - steps) / speed)
        print(
            f"step {steps:>9,}  {success} of {score.episodes:<3}  return {score.returns.mean():7.2f}  "
            f"{speed:5.0f} steps/s  at most {left} left",
            flush=True,
        )

    def warn(self, message: str) -> None:
        tqdm.write(f"Warning: {message}", file=sys.stderr)

    def close(self) -> None:
        self.bar.close()
