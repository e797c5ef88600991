"""How logging, checkpoints, videos and a user's own code enter the training loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from herl.errors import InputError, require

if TYPE_CHECKING:
    from herl.agents import Agent, Policy
    from herl.evaluation.rollout import Score
    from herl.training.clock import Clock

Status = Literal["running", "solved", "finished", "stopped", "interrupted"]


@dataclass
class Run:
    """A run in progress, as a callback sees it."""

    clock: "Clock"
    agent: "Agent"
    policy: "Policy"
    """The deterministic policy, which always has the latest weights."""
    run_dir: Path
    status: Status = "running"
    metrics: dict[str, float] = field(default_factory=dict)
    """The scalars of the latest evaluation, by their TensorBoard tags."""
    loggers: list[Callable[[Mapping[str, float], int], None]] = field(default_factory=list)
    """Each takes scalars by their tags, and the step that they belong to."""
    progress: list[dict[str, float]] = field(default_factory=list)
    """The rows of `progress.csv` so far."""

    @property
    def env_steps(self) -> int:
        return self.clock.env_steps

    @property
    def updates(self) -> int:
        return self.clock.updates

    @property
    def steps(self) -> int:
        """`env_steps` or, on a dataset, `updates`."""
        return self.clock.steps

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    def log(self, tag: str, value: float) -> None:
        """Write a scalar at the current step to TensorBoard, and to any other tracker of the run."""
        require(isinstance(tag, str) and tag, f"run.log takes a name and a number, but the name is {tag!r}.")
        try:
            scalars = {tag: float(value)}
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"run.log takes one number, but '{tag}' is {value!r}.") from None
        for logger in self.loggers:
            logger(scalars, self.steps)

    def stop(self) -> None:
        """End the run after this step. It is evaluated and saved as usual, and can be resumed."""
        if self.status == "running":
            self.status = "stopped"


class Callback:
    """Derive from this and override any of its methods."""

    def on_step(self, run: Run) -> None:
        """Called after each step of the parallel environments, with its updates and any evaluation done."""

    def on_evaluation(self, run: Run, score: "Score") -> None:
        """Called after each evaluation, the last one included."""

    def on_end(self, run: Run) -> None:
        """Called once the run has ended or was interrupted. `run.status` says which."""
