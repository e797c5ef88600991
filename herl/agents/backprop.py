"""An MLP's gradients worked out by hand. In small networks, autograd's bookkeeping is costly."""

import torch
from torch import Tensor

from herl.agents.nn.mlp import MLP

EPSILON = 1e-5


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
