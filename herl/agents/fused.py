"""DDPG's update with gradients worked out by hand. In small networks, autograd's bookkeeping is costly."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from herl.agents.actor_critic import Rows
from herl.agents.nn.mlp import MLP

if TYPE_CHECKING:
    from herl.agents.ddpg import DDPG

EPSILON = 1e-5


class FusedDDPG:
    """The two steps of a `DDPG` with one critic. The tests hold them to autograd's."""

    def __init__(self, agent: "DDPG") -> None:
        self.agent = agent
        self._actor, self._critic, self._target = map(
            Backprop, (agent.actor, agent.critic, agent.target_critic)
        )

    @torch.inference_mode()
    def update_critic(self, rows: Rows) -> Tensor:
        agent = self.agent
        next_action = self._actor.forward(rows.next_inputs).tanh_()
        next_value = self._target.forward(torch.cat([rows.next_inputs, next_action], dim=1)).view(-1)
        target = torch.addcmul(rows.reward, rows.discount, agent.bounded(next_value))
        value = self._critic.forward(torch.cat([rows.inputs, rows.action], dim=1)).view(1, -1)
        error = value - target
        gradient = (error * rows.weight).mul_(2 / len(target))
        agent.critic_optimizer.step(self._critic.parameter_gradients(gradient.view(-1, 1)))
        agent.metrics |= {"value/q": value, "value/target": target, "loss/critic": gradient @ error.T / 2}
        return error

    @torch.inference_mode()
    def update_actor(self, rows: Rows) -> None:
        agent = self.agent
        action = self._actor.forward(rows.inputs).tanh_()
        value = self._critic.forward(torch.cat([rows.inputs, action], dim=1))
        weight = rows.weight.view(-1, 1)
        gradient = self._critic.input_gradient(weight * (-1 / len(weight)), agent.action_size)
        gradient.addcmul_(weight, action, value=2 * agent.action_penalty / action.numel())
        squared = action * action
        agent.actor_optimizer.step(
            self._actor.parameter_gradients(gradient.addcmul_(gradient, squared, value=-1))
        )
        agent.metrics["loss/actor"] = squared.mul_(agent.action_penalty).sub_(value).mul_(weight)


class Backprop:
    """Runs a single MLP outside autograd and remembers what the latest pass needs for its gradients."""

    def __init__(self, network: MLP) -> None:
        self.layer_norm = network.layer_norm
        self.layers = [(weight.detach(), bias.detach()) for weight, bias in network.layers]
        self.transposed = [weight.T for weight, _ in self.layers]
        # torch's layer norm is vectorized only when it is given a gain and a bias.
        self.identities = [(torch.ones_like(bias[0]), torch.zeros_like(bias[0])) for _, bias in self.layers]
        self._through_relu = torch.ops.aten.threshold_backward.grad_input
        self._through_norm = torch.ops.aten.native_layer_norm_backward.default

    def forward(self, values: Tensor) -> Tensor:
        """[B, inputs] -> [B, outputs]"""
        self._inputs, self._norms = [values], []
        for (weight, bias), (gain, zero) in zip(self.layers[:-1], self.identities, strict=False):
            values = summed = torch.addmm(bias, values, weight)
            if self.layer_norm:
                values, mean, scale = torch.native_layer_norm(summed, gain.shape, gain, zero, EPSILON)
                self._norms.append((summed, gain.shape, mean, scale))
            self._inputs.append(values.relu_())
        weight, bias = self.layers[-1]
        return torch.addmm(bias, values, weight)

    def parameter_gradients(self, gradient: Tensor) -> list[Tensor]:
        """From the gradient of the outputs [B, outputs], those of the parameters, in the network's order."""
        found: list[Tensor] = []
        for layer in reversed(range(len(self.layers))):
            found[:0] = torch.mm(self._inputs[layer].T, gradient), gradient.sum(0, keepdim=True)
            if layer:
                gradient = self._step_back(layer, gradient)
        return found

    def input_gradient(self, gradient: Tensor, last: int) -> Tensor:
        """From the gradient of the outputs, that of the `last` few inputs: [B, last]."""
        for layer in reversed(range(1, len(self.layers))):
            gradient = self._step_back(layer, gradient)
        return torch.mm(gradient, self.transposed[0][:, -last:])

    def _step_back(self, layer: int, gradient: Tensor) -> Tensor:
        """From the gradient of this layer's sums to that of the sums of the layer before."""
        gradient = torch.mm(gradient, self.transposed[layer])
        self._through_relu(gradient, self._inputs[layer], 0, grad_input=gradient)
        if self.layer_norm:
            gradient = self._through_norm(
                gradient, *self._norms[layer - 1], None, None, (True, False, False)
            )[0]
        return gradient
