"""Deep deterministic policy gradient (Lillicrap et al. 2016), as hindsight replay uses it."""

from dataclasses import dataclass

from torch import Tensor

from herl.agents.actor_critic import ActorCritic
from herl.agents.base import TensorBatch
from herl.core import Weight


@dataclass(kw_only=True, eq=False)
class DDPG(ActorCritic):
    """A deterministic actor pi maximizes the critic Q. There is a target critic Q', but no target actor."""

    action_penalty: Weight = 0.1

    def next_action(self, inputs: Tensor) -> Tensor:
        """a' = pi(s')"""
        return self.actor(inputs).tanh()

    def target(self, rows: TensorBatch) -> Tensor:
        """y = r + discount * min over critics of Q'(s', a')"""
        value = self.value(self.target_critic, rows.next_inputs, self.next_action(rows.next_inputs))
        return rows.reward + rows.discount * self.bounded(value.amin(0))

    def actor_loss(self, rows: TensorBatch) -> Tensor:
        """The weighted mean of penalty(pi(s)) - Q(s, pi(s))."""
        action = self.actor(rows.inputs).tanh()
        value = self.value(self.critic, rows.inputs, action)
        return (rows.weight * (self.penalty(action) - value)).mean()
