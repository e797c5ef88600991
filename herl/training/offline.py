"""The training loop on a dataset, where a step is an update and nothing is collected."""

from herl.core.types import StateDict
from herl.training.callbacks import Run
from herl.training.signals import StopRequest
from herl.training.trainer import Trainer


class NoCollector:
    """Stands in for the collector."""

    stride = 256
    """The most updates between two calls of the callbacks."""

    def begin_step(self) -> None:
        pass

    def finish_step(self) -> bool:
        return True

    def metrics(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> StateDict:
        return {}

    def load_state_dict(self, state: StateDict) -> None:
        pass


class OfflineTrainer(Trainer):
    """Its learner must make one update for each step. Evaluations and the end fall on exact counts."""

    def _step(self, run: Run, stop: StopRequest) -> None:
        stops = [
            (run.updates // every + 1) * every for every in (self.collector.stride, self.evaluator.every)
        ]
        self.learner.begin_step(min(*stops, self.total_steps), 0)
        self.learner.finish_step()
