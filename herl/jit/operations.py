"""The torch definitions of two operations that are recorded as one call each, and have kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.overrides import wrap_torch_function

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8


def decayed_rate(learning_rate: float, halving: float | None, step: Any) -> Any:
    """The learning rate is divided by 2 after `halving` steps, by 3 after twice as many, and so on."""
    return learning_rate / (1 + step / halving) if halving else learning_rate


@wrap_torch_function(lambda loss, *_: (loss,))
def adam_step(
    loss: Tensor,
    parameters: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: Tensor,
    learning_rate: float,
    halving: float | None,
) -> None:
    """Take one step of Adam down the loss, and count it in `steps`. No other gradient is computed."""
    gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
    # torch wants a count for each parameter, and adds this step to it.
    counts = list(steps.repeat(len(gradients)))
    steps.add_(1)
    # Reading the count would make a GPU wait.
    rate = decayed_rate(learning_rate, halving, steps if steps.is_cuda else float(steps))
    settings: dict = {"lr": rate, "beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "eps": ADAM_EPSILON}
    plain: dict = {"weight_decay": 0.0, "amsgrad": False, "maximize": False}
    detached = [parameter.detach() for parameter in parameters]
    adam(detached, gradients, means, squares, [], counts, fused=True, **settings, **plain)


@wrap_torch_function(lambda followers, *_: followers)
def polyak_update(followers: list[Tensor], leaders: list[Tensor], rate: float | Tensor) -> None:
    """follower += rate * (leader - follower), for each pair of parameters."""
    for follower, leader in zip(followers, leaders, strict=True):
        follower.detach().lerp_(leader.detach(), rate)
