"""Adam as one fused call."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """`torch.optim.Adam` with its default moments, less the seconds that its first use spends on imports.

    It is a module so that its moments are saved with the networks. With `halving`, the learning rate is
    divided by 2 after that many steps, by 3 after twice as many, and so on.
    """

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, halving: float | None = None
    ) -> None:
        super().__init__()
        self.learning_rate, self.halving = learning_rate, halving
        self.trained = list(parameters)
        self.steps = torch.zeros((), device=self.trained[0].device)
        self.means = [torch.zeros_like(parameter) for parameter in self.trained]
        self.squares = [torch.zeros_like(parameter) for parameter in self.trained]
        for index, tensor in enumerate([self.steps, *self.means, *self.squares]):
            self.register_buffer(f"state_{index}", tensor)

    def rate(self, step: float) -> float:
        return self.learning_rate / (1 + step / self.halving) if self.halving else self.learning_rate

    def minimize(self, loss: Tensor) -> None:
        """Take one step down the loss. No other parameter's gradient is computed."""
        self.step([gradient.contiguous() for gradient in torch.autograd.grad(loss, self.trained)])

    def step(self, gradients: list[Tensor]) -> None:
        # torch counts each parameter's steps, and adds this one itself.
        counts = list(self.steps.repeat(len(gradients)))
        self.steps.add_(1)
        adam(
            [parameter.detach() for parameter in self.trained],
            gradients,
            self.means,
            self.squares,
            [],
            counts,
            fused=True,
            # Reading the count would make a GPU wait, which a constant rate does not need.
            lr=self.rate(float(self.steps)) if self.halving else self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
