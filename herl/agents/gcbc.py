"""Goal-conditioned behaviour cloning (Ghosh et al. 2021)."""

from dataclasses import dataclass, field

from torch import Tensor

from herl.agents.base import BaseAgent, TensorBatch, UpdateBatches
from herl.agents.interface import Traits
from herl.agents.networks import Actions, Adam


@dataclass(kw_only=True, eq=False)
class GCBC(BaseAgent):
    """Imitates each action, given a goal that was reached after it.

    It has no critic, so it ignores rewards, `tau` and `clip_targets`, and cannot join pieces of episodes.
    """

    actions: Actions = field(default_factory=lambda: Actions(None))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.build_policy(self.actions, self.action_size)
        parameters = [*self.actor.parameters(), *self.policy.encoder_parameters()]
        self.optimizer = Adam(parameters, self.learning_rate)

    @property
    def traits(self) -> Traits:
        return Traits(images=True, subgoals=True)

    def errors(self, rows: TensorBatch) -> Tensor:
        """[B] the mean of (pi(s, g) - a)^2 over the action's numbers."""
        return (self.actor(rows.inputs).tanh() - rows.action).square().mean(-1)

    def learn(self, batches: UpdateBatches) -> Tensor:
        """The errors of the imitation stand in for TD errors."""
        errors = self.errors(batches.main)
        loss = self.metrics["loss/actor"] = (batches.main.weight * errors).mean()
        self.optimizer.minimize(loss)
        return errors

    def saved_attributes(self) -> list[str]:
        return [*super().saved_attributes(), "optimizer"]
