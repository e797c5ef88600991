"""What real transitions have shown of a task, where probing had concluded otherwise."""

from dataclasses import asdict, dataclass

from herl.core.types import GoalTask, StateDict


@dataclass
class Corrections:
    """The audit writes these, the task obeys them, and checkpoints keep them."""

    ending_shortfall: float | None = None
    """An episode ends where the reward is at most this far below a hit's. With -inf, no goal ends one."""
    time_limit: int | None = None
    """The step at which the environment reports `terminated`, although only its time is up."""
    fault: str | None = None
    """What cannot be corrected. It is not saved, since the environment may be mended before resuming."""

    def state_dict(self) -> StateDict:
        return asdict(self) | {"fault": None}

    def load_state_dict(self, state: StateDict) -> None:
        vars(self).update(state)


def corrections_of(task: GoalTask | None) -> Corrections:
    """Only a probed task can be wrong, so those of any other have no effect."""
    return getattr(task, "corrections", Corrections())
