"""DDPG without autograd. `DDPG` is its plain twin, and the tests hold the two together."""

from dataclasses import dataclass

import torch
from torch import Tensor

from herl.agents.actor_critic import Rows
from herl.agents.backprop import Backprop
from herl.agents.ddpg import DDPG


@dataclass(kw_only=True, eq=False)
class FastDDPG(DDPG):
    """Takes the gradients of DDPG's two losses by hand. Any other loss goes through autograd."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._actor, self._critic, self._target = map(Backprop, (self.actor, self.critic, self.target_critic))

    def update_critic(self, rows: Rows, second: Rows | None) -> Tensor:
        if second or self.critics > 1:
            return super().update_critic(rows, second)
        with torch.inference_mode():
            next_action = self._actor.forward(rows.next_inputs).tanh_()
            next_value = self._target.forward(torch.cat([rows.next_inputs, next_action], dim=1)).view(-1)
            target = torch.addcmul(rows.reward, rows.discount, self.bounded(next_value))
            value = self._critic.forward(torch.cat([rows.inputs, rows.action], dim=1)).view(1, -1)
            error = value - target
            gradient = (error * rows.weight).mul_(2 / len(target))
            self.critic_optimizer.step(self._critic.parameter_gradients(gradient.view(-1, 1)))
            self.metrics |= {"value/q": value, "value/target": target, "loss/critic": gradient @ error.T / 2}
        return error

    def update_actor(self, rows: Rows, shown: Rows | None) -> None:
        if shown or self.critics > 1:
            return super().update_actor(rows, shown)
        with torch.inference_mode():
            action = self._actor.forward(rows.inputs).tanh_()
            value = self._critic.forward(torch.cat([rows.inputs, action], dim=1))
            weight = rows.weight.view(-1, 1)
            gradient = self._critic.input_gradient(weight * (-1 / len(weight)), self.action_size)
            gradient.addcmul_(weight, action, value=2 * self.action_penalty / action.numel())
            squared = action * action
            self.actor_optimizer.step(
                self._actor.parameter_gradients(gradient.addcmul_(gradient, squared, value=-1))
            )
            self.metrics["loss/actor"] = squared.mul_(self.action_penalty).sub_(value).mul_(weight)
