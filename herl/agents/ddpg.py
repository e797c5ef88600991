"""Deep deterministic policy gradient (Lillicrap et al. 2016), as hindsight replay uses it."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from herl.agents.actor_critic import ActorCritic, Rows
from herl.agents.fused import FusedDDPG


@dataclass(kw_only=True, eq=False)
class DDPG(ActorCritic):
    """A deterministic actor that climbs the critic. The actor itself picks the target's next action."""

    action_penalty: float = 0.1

    def next_action(self, inputs: Tensor) -> Tensor:
        return self.actor(inputs).tanh()

    def target(self, rows: Rows) -> Tensor:
        """r + discount * min over critics of Q'(s', a')"""
        value = self.value(self.target_critic, rows.next_inputs, self.next_action(rows.next_inputs))
        return rows.reward + rows.discount * self.bounded(value.amin(0))

    def actor_loss(self, rows: Rows) -> Tensor:
        action = self.actor(rows.inputs).tanh()
        value = self.value(self.critic, rows.inputs, action)
        return (rows.weight * (self.penalty(action) - value)).mean()

    @cached_property
    def _fused(self) -> FusedDDPG | None:
        """The quicker back end. It would bypass an override, so a subclass or a patched instance has none."""
        patched = any(callable(getattr(DDPG, name, None)) for name in vars(self))
        return FusedDDPG(self) if type(self) is DDPG and not patched and self.critics == 1 else None

    def update_critic(self, rows: Rows, second: Rows | None) -> Tensor:
        return (
            self._fused.update_critic(rows)
            if self._fused and not second
            else super().update_critic(rows, second)
        )

    def update_actor(self, rows: Rows, shown: Rows | None) -> None:
        return (
            self._fused.update_actor(rows) if self._fused and not shown else super().update_actor(rows, shown)
        )
