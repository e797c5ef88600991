"""The parts that agents are built from: a network, its optimizer, and the steps from outputs to actions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor, nn

from herl.agents.poses import turned
from herl.core import Array, InputError, Rate, checks_ranges, require
from herl.jit.operations import adam_step


class MLP(nn.Module):
    """ReLU layers, each optionally preceded by a layer normalization without gain or bias.

    Inputs are [B, inputs]. Outputs are [B, outputs], or [copies, B, outputs] from independent `copies`.
    With `shortcut`, the last layer also reads the inputs themselves.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        layer_norm: bool,
        copies: int | None = None,
        generator: torch.Generator | None = None,
        shortcut: bool = False,
    ) -> None:
        super().__init__()
        self.layer_norm, self.copies, self.shortcut = layer_norm, copies, shortcut
        stack = () if copies in (None, 1) else (copies,)
        # A plain list, because indexing a ParameterList costs more than a small layer's arithmetic.
        self.layers: list[tuple[Tensor, Tensor]] = []
        for index, (fan_in, fan_out) in enumerate(pairwise([inputs, *hidden, outputs])):
            fan_in += inputs if shortcut and index == len(hidden) else 0
            bound = fan_in**-0.5
            empty = (torch.empty(*stack, rows, fan_out) for rows in (fan_in, 1))
            weight, bias = (nn.Parameter(each.uniform_(-bound, bound, generator=generator)) for each in empty)
            self.register_parameter(f"weight_{index}", weight)
            self.register_parameter(f"bias_{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, values: Tensor) -> Tensor:
        stacked = self.copies not in (None, 1)
        affine = torch.baddbmm if stacked else torch.addmm
        if stacked:
            values = values.expand(self.copies or 1, -1, -1)
        inputs = values
        for weight, bias in self.layers[:-1]:
            values = affine(bias, values, weight)
            if self.layer_norm:
                values = torch.layer_norm(values, values.shape[-1:])
            values = values.relu_()
        weight, bias = self.layers[-1]
        values = affine(bias, torch.cat([values, inputs], dim=-1) if self.shortcut else values, weight)
        return values[None] if self.copies == 1 else values


class Adam(nn.Module):
    """`torch.optim.Adam` with its default moments, in a form that compiles and that is saved like a network.

    With `halving`, the learning rate is divided by 2 after that many steps, by 3 after twice as many,
    and so on.
    """

    def __init__(self, weights: Iterable[Tensor], learning_rate: float, halving: float | None = None) -> None:
        super().__init__()
        self.learning_rate, self.halving = learning_rate, halving
        self.trained = list(weights)
        self.steps = torch.zeros((), device=self.trained[0].device)
        self.means = [torch.zeros_like(parameter) for parameter in self.trained]
        self.squares = [torch.zeros_like(parameter) for parameter in self.trained]
        for index, tensor in enumerate([self.steps, *self.means, *self.squares]):
            self.register_buffer(f"state_{index}", tensor)

    def minimize(self, loss: Tensor) -> None:
        """Take one step down the loss. No other parameter's gradient is computed."""
        adam_step(loss, self.trained, self.means, self.squares, self.steps, self.learning_rate, self.halving)


class Greedy(nn.Module):
    """Picks a discrete action from its scores. The action's number d has `choices[d]` neighbouring scores."""

    def __init__(self, choices: Sequence[int]) -> None:
        super().__init__()
        counts = np.array(choices, int)
        firsts, owners = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
        # A number with fewer choices than another repeats its last, which argmax then passes over.
        places = firsts[:, None] + np.minimum(np.arange(counts.max(initial=0)), counts[:, None] - 1)
        self.places = nn.Buffer(torch.from_numpy(places), persistent=False)
        self.owners = nn.Buffer(torch.from_numpy(owners), persistent=False)
        self.levels = nn.Buffer(torch.from_numpy(np.arange(len(owners)) - firsts[owners]), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        """[B, A] 1 at each number's highest score, and 0 elsewhere."""
        return (scores[:, self.places].argmax(-1)[:, self.owners] == self.levels).float()


class Actions(nn.Module):
    """Turns the policy's actions into the environment's. Both lie in [-1, 1].

    Actions are passed on, or made relative: target = joint position + relative * action. A relative action of
    0 holds still in any posture. So the actor need not reproduce its inputs in order to be precise, and
    `agent.action_penalty` damps chatter instead of pulling towards the middle of the range.

    Args:
        servos: The fields of a `Servos`, if actions are joint targets.
        relative: The longest move, where a joint's whole range is 2. None keeps actions absolute.
        scale: The share of the range that absolute actions use, about its middle. It tames motors that are so
            strong that exploration throws the robot over.
        heading: Where the observation holds a body's angle. The policy then chooses the first two numbers of
            an action, which must move the effector along x and y, in that body's frame.
    """

    @checks_ranges
    def __init__(
        self,
        servos: Mapping[str, Any] | None,
        relative: Annotated[float, Interval(gt=0, le=2)] | None = None,
        scale: Rate = 1.0,
        heading: int | None = None,
    ) -> None:
        super().__init__()
        require(scale == 1 or relative is None, "actions.relative has its own scale. Set actions.scale=1.")
        if not servos and relative is not None:
            advice = "Give task.structure its servos, or set it to null."
            raise InputError(f"actions.relative needs actions that are joint targets. {advice}")
        self.arguments = {"servos": servos, "relative": relative, "scale": scale, "heading": heading}
        self.relative, self.scale, self.heading = relative, scale, heading
        self.reads = [] if heading is None else [heading]
        """The entries of the observation that an action depends on."""
        if servos and relative:
            self.reads += servos["joints"]
            low, high = torch.tensor(servos["low"]), torch.tensor(servos["high"])
            self._joints = nn.Buffer(torch.tensor(servos["joints"]), persistent=False)
            self.slope = nn.Buffer(2 / (high - low), persistent=False)
            self.middle = nn.Buffer((high + low) / 2, persistent=False)

    def forward(self, observation: Tensor, choice: Tensor) -> Tensor:
        """[..., A] the environment's actions."""
        if self.heading is not None:
            choice = turned(choice, observation[..., self.heading, None]).clamp(-1, 1)
        if not self.relative:
            return self.scale * choice
        return (self._still(observation) + self.relative * choice).clamp(-1, 1)

    def choice(self, observation: Tensor, action: Tensor) -> Tensor:
        """[..., A] the inverse of `forward`. Actions that it cannot give have values beyond [-1, 1]."""
        move = (action - self._still(observation)) / self.relative if self.relative else action / self.scale
        return move if self.heading is None else turned(move, -observation[..., self.heading, None])

    def to_env(self, observation: Array, action: Array) -> Array:
        """`forward` on arrays."""
        return self._on_arrays(self, observation, action) if self.reads else self.scale * action

    def from_env(self, observation: Array, action: Array) -> Array:
        """`choice` on arrays."""
        return self._on_arrays(self.choice, observation, action) if self.reads else action / self.scale

    def _on_arrays(self, function: Callable[..., Tensor], *arrays: Array) -> Array:
        device = self.slope.device if self.relative else "cpu"
        tensors = (torch.from_numpy(np.asarray(each, np.float32)).to(device) for each in arrays)
        return function(*tensors).cpu().numpy()

    def _still(self, observation: Tensor) -> Tensor:
        """The absolute action that holds each joint where it is."""
        return (observation[..., self._joints] - self.middle) * self.slope
