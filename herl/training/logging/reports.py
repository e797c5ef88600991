"""Callbacks that report on a run: to `progress.csv` and the loggers, on the terminal, and with warnings."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from herl.core import warn
from herl.evaluation.diagnosis import explain_failures
from herl.evaluation.rollout import Score
from herl.runs.progress import make_row, read_progress, write_progress
from herl.training.callbacks import Callback, Run

UPDATES_BEFORE_WARNINGS, STEADY_EPISODES = 1000, 32


class Metrics(Callback):
    """Logs each evaluation. It adds timings to `run.metrics`, so it precedes callbacks that read them."""

    def __init__(self, run: Run) -> None:
        run.progress, self._previous = read_progress(run.run_dir), (run.steps, run.seconds)
        write_progress(run.run_dir, run.progress)

    def on_evaluation(self, run: Run, score: Score) -> None:
        (steps, seconds), self._previous = self._previous, (run.steps, run.seconds)
        if steps == run.steps:  # A resumed run first plays the evaluation that a stop cut short.
            steps, seconds = 0, 0.0
        run.metrics["time/steps_per_second"] = (run.steps - steps) / (run.seconds - seconds)
        run.metrics |= {f"time/{phase}_seconds": spent for phase, spent in run.clock.phases.items()}
        for logger in run.loggers:
            logger(run.metrics, run.steps)
        run.progress.append(make_row(run.env_steps, run.updates, run.seconds, score.episodes, run.metrics))
        write_progress(run.run_dir, run.progress)


def describe_success(rate: float) -> str:
    return "unavailable" if math.isnan(rate) else f"{rate:.2f}"


class Console(Callback):
    """Shows a progress bar on a terminal or in a notebook, and prints plain lines anywhere else."""

    def __init__(self, first_step: int, total_steps: int, unit: str) -> None:
        self.total_steps, self.unit = total_steps, unit
        self._recent: list[Score] = []
        # A notebook's output is no terminal, but it redraws a line as one does.
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        layout = "{desc}{bar} {n_fmt}/{total_fmt}, {rate_noinv_fmt}, at most {remaining} left"
        style: dict = {"bar_format": layout, "unit": f" {unit}s", "unit_scale": True, "smoothing": 0.05}
        style |= {"disable": False} if in_notebook else {"disable": None, "dynamic_ncols": True}
        self.bar = tqdm(initial=first_step, total=total_steps, file=sys.stdout, **style)

    def on_step(self, run: Run) -> None:
        if not self.bar.disable:
            self.bar.update(min(run.steps, self.total_steps) - self.bar.n)

    def on_evaluation(self, run: Run, score: Score) -> None:
        # A single evaluation is too small to follow, so the last three are pooled.
        self._recent = [*self._recent[-2:], score] if score.episodes < STEADY_EPISODES else [score]
        pooled = np.hstack([[each.success, each.distance, each.returns] for each in self._recent])
        success, distance, returns = pooled.mean(1) if pooled.size else [math.nan] * 3
        brief = f"success {describe_success(success)} of {pooled.shape[1]:<3}"
        brief += "" if math.isnan(distance) else f"  distance {distance:.3g}"
        outcome = f"{brief}  return {returns:7.2f}"
        if not score.episodes:
            brief = outcome = f"actor loss {run.metrics.get('loss/actor', math.nan):.3g}"
        if not self.bar.disable:
            return self.bar.set_description_str(f"{brief} ")
        speed, unit = run.metrics["time/steps_per_second"], self.unit
        left = tqdm.format_interval(max(0, self.total_steps - run.steps) / speed)
        print(f"{unit} {run.steps:>9,}  {outcome}  {speed:5.0f} {unit}s/s  at most {left} left", flush=True)

    def on_end(self, run: Run) -> None:
        self.bar.close()
        if run.status in ("finished", "stopped") and self._recent:
            for line in explain_failures(self._recent[-1].outcomes):
                print(line)


@dataclass
class Watchdog(Callback):
    """Warns, once each, of the known signs in a run's metrics that it will not learn."""

    relabelling: bool
    _goal_has_moved: bool = False
    _given: set[str] = field(default_factory=set)

    def on_evaluation(self, run: Run, score: Score) -> None:
        self._goal_has_moved |= run.metrics.get("train/goal_moved_share", 0) > 0
        for warning in self._warnings(run.metrics):
            if run.updates >= UPDATES_BEFORE_WARNINGS and warning not in self._given:
                self._given.add(warning)
                warn(warning)

    def _warnings(self, metrics: dict[str, float]) -> Iterator[str]:
        if "train/goal_moved_share" in metrics and not self._goal_has_moved:
            yield (
                "the achieved goal has not moved in any episode, so hindsight has nothing to learn from. "
                "Check that the environment updates achieved_goal, and that random actions can move it."
            )
        is_failing = self.relabelling and metrics.get("eval/success_rate", 0) < 0.5
        rewarded = metrics.get("replay/rewarded_share", 0.5)
        if is_failing and rewarded > 0.98:
            yield (
                "nearly all sampled transitions are rewarded, so actions make no difference. The achieved "
                "goal moves too little for the task's tolerance: try sampler=moving goals=mixed."
            )
        if is_failing and rewarded < 0.001:
            yield (
                "no relabelled transition is rewarded. Check with `herl check` that compute_reward rewards "
                "an achieved goal that equals the desired one."
            )
