"""The twins of `herl.agents.nn`. They work in place on the torch modules' own tensors."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from herl.agents.compiled.engine import kernels
from herl.agents.compiled.engine.program import Place, Program
from herl.agents.compiled.engine.tile import Tile, cat, constant, gradients, spread
from herl.agents.nn.adam import Adam
from herl.agents.nn.features import Inputs
from herl.agents.nn.mlp import MLP
from herl.structure import effector_position

INPUTS_PER_TASK = 48
"""A weight's step is shared out in parts of this many inputs, whose values fit a core's own cache."""


class Linear:
    """values @ weight + bias, for one copy in a stack of layers."""

    def __init__(self, program: Program, weight: Tensor, bias: Tensor, copy: int) -> None:
        self.program, self.weight, self.bias, self.copy = program, weight, bias, copy
        self.inputs, self.outputs = weight.shape[-2:]
        self._weight = program.address(weight) + 4 * copy * self.inputs * self.outputs
        self._bias = program.address(bias) + 4 * copy * self.outputs
        self.uses: dict[Tile, Tile] = {}
        """The input behind each output so far."""

    def __call__(self, *parts: Tile) -> Tile:
        """The parts are joined. Only those that need a gradient get one."""
        values = cat(parts)
        if values.width != self.inputs:
            raise ValueError(f"A layer of {self.inputs} inputs was given {values.width}.")
        result = self._product(values, self._weight, self._bias, self.outputs, self.outputs, 1)
        for part, first in zip(parts, accumulate((each.width for each in parts), initial=0), strict=False):
            result.depends_on(part, lambda back, first=first, part=part: self._back(back, first, part.width))  # type: ignore[misc]
        self.uses[result] = values
        return result

    def _back(self, gradient: Tile, first: int, count: int) -> Tile:
        weight, zeros = self._weight + 4 * first * self.outputs, self.program.constant(0, count)
        return self._product(gradient, weight, zeros, count, 1, self.outputs)

    def _product(
        self, values: Tile, weight: int, bias: int, width: int, input_step: int, output_step: int
    ) -> Tile:
        result = Tile(self.program, width)
        for first, count, height in _blocks(width, kernels.PRODUCT_HEIGHT):
            places = (result.at(first), values.place, weight + 4 * first * output_step, bias + 4 * first)
            self.program.call(
                kernels.product, *places, values.width, count, input_step, output_step, height=height
            )
        return result


def _blocks(count: int, height: int) -> Iterator[tuple[int, int, int]]:
    """Split `count` into blocks of `height` and a lower one for the rest: (first, count, height)."""
    whole, rest = count - count % height, count % height
    if whole:
        yield 0, whole, height
    if rest:
        yield whole, rest, rest


def norm_relu(values: Tile) -> Tile:
    """relu(layer_norm(values)), in one kernel each way."""
    program, width = values.program, values.width
    result, statistics = Tile(program, width), Tile(program, 2)
    shared = (statistics.place, values.place, width, program.constant(1 / width))
    program.call(kernels.norm_relu, result.place, *shared)

    def backward(gradient: Tile) -> Tile:
        back = Tile(program, width)
        program.call(kernels.through_norm_relu, back.place, gradient.place, *shared)
        return back

    return result.depends_on(values, backward)


class Network:
    """One copy of an `MLP`."""

    def __init__(self, program: Program, network: MLP, copy: int = 0) -> None:
        self.layers = [Linear(program, weight, bias, copy) for weight, bias in network.layers]
        self.activation = norm_relu if network.layer_norm else Tile.relu
        self.shortcut = network.shortcut

    def __call__(self, *parts: Tile) -> Tile:
        values = self.layers[0](*parts)
        for layer in self.layers[1:-1]:
            values = layer(self.activation(values))
        return self.layers[-1](self.activation(values), *(parts if self.shortcut else ()))


def greedy(scores: Tile, choices: Sequence[int]) -> Tile:
    """`Greedy`. As with argmax, the first of equal scores wins."""
    parts = []
    for first, count in zip(accumulate(choices, initial=0), choices, strict=False):
        precedence = spread(scores.program, torch.arange(count, 0, -1, dtype=torch.float32))
        parts.append(_is_highest(_is_highest(scores[first : first + count]) * precedence))
    return cat(parts).detach()


def _is_highest(values: Tile) -> Tile:
    highest = values
    while highest.width > 1:
        half = -(-highest.width // 2)
        highest = highest[:half].maximum(highest[-half:])
    return 1 - (values < highest)


class Slice(NamedTuple):
    """Neighbouring numbers of a parameter."""

    parameter: Tensor
    first: int
    size: int

    def within(self, program: Program, tensor: Tensor) -> int:
        """The address of the same numbers in a tensor of the parameter's shape."""
        return program.address(tensor) + 4 * self.first


def parameter_gradients(loss: Tile, rows: int, networks: Sequence[Network]) -> Iterator[tuple[Slice, Tile]]:
    """The gradient of the mean of a loss [rows, 1], slice by slice. Each slice begins a task of its own."""
    program, layers = loss.program, [layer for network in networks for layer in network.layers]
    found = gradients(loss, 1 / rows, [output for layer in layers for output in layer.uses])
    # The largest tasks come first, so that the threads finish at nearly the same time.
    parts = [(layer, first) for layer in layers for first in range(0, layer.inputs, INPUTS_PER_TASK)]
    parts.sort(key=lambda part: -part[0].outputs * min(INPUTS_PER_TASK, part[0].inputs - part[1]))
    for layer, first in parts:
        uses = [(values, found[output]) for output, values in layer.uses.items() if output in found]
        program.for_whole_batch()
        size = min(INPUTS_PER_TASK, layer.inputs - first) * layer.outputs
        weights = Slice(layer.weight, (layer.copy * layer.inputs + first) * layer.outputs, size)
        yield (
            weights,
            _added([outer_sum(values[first : first + INPUTS_PER_TASK], back) for values, back in uses]),
        )
        if not first:
            biases = Slice(layer.bias, layer.copy * layer.outputs, layer.outputs)
            yield biases, _added([outer_sum(constant(program, 1), back) for _, back in uses])


def _added(tiles: Sequence[Tile]) -> Tile:
    return sum(tiles[1:], tiles[0])


def outer_sum(left: Tile, right: Tile) -> Tile:
    """left.T @ right over the whole batch. The result's memory holds that matrix instead of rows."""
    program = left.program
    result = Tile(program, -(-left.width * right.width // kernels.ROWS))
    assert isinstance(result.place, Place)
    for first, count, height in _blocks(left.width, kernels.gradient_height(program.processor.registers)):
        out = result.place._replace(offset=4 * first * right.width)
        sources = (left.at(first), left.stride, right.place, right.stride)
        program.call(kernels.weight_gradient, out, *sources, count, right.width, program.tiles, height=height)
    return result


def batch_sum(values: Tile) -> Tile:
    """In every row, the sum of [B, 1] over the batch and its padding. Needs `Program.for_whole_batch`."""
    return outer_sum(constant(values.program, 1), values).first_row()


def adam_factors(optimizer: Adam, step: float) -> tuple[float, float]:
    """What `adam_step` needs for the step of this number."""
    first, second = kernels.ADAM_BETAS
    return optimizer.rate(step) / (1 - first**step), (1 - second**step) ** -0.5


def adam_step(optimizer: Adam, numbers: Slice, gradient: Tile, factors: Tile) -> None:
    index = [id(each) for each in optimizer.trained].index(id(numbers.parameter))
    tensors = (numbers.parameter, optimizer.means[index], optimizer.squares[index])
    addresses = (numbers.within(gradient.program, tensor) for tensor in tensors)
    gradient.program.call(kernels.adam, *addresses, gradient.place, numbers.size, factors.place)


def polyak_update(follower: MLP, leader: MLP, numbers: Slice, share: Tile) -> None:
    """Move the follower's counterpart of these numbers of the leader."""
    following = {
        id(lead): follow for follow, lead in zip(follower.parameters(), leader.parameters(), strict=True)
    }
    tensors = (following[id(numbers.parameter)], numbers.parameter)
    addresses = (numbers.within(share.program, tensor) for tensor in tensors)
    share.program.call(kernels.polyak, *addresses, numbers.size, share.place)


def features(inputs: Inputs, observation: Tile, achieved: Tile, goal: Tile, subgoal: Tile) -> Tile:
    """`Inputs.forward`, for goals that are not treated as rotations."""

    def direction(offset: Tile) -> list[Tile]:
        if inputs.direction_scale is None:
            return []
        return [offset / ((offset * offset).sum().sqrt() + inputs.direction_scale)]

    parts = [observation.take(inputs.kept), *[achieved] * inputs.achieved_goal]
    offset = goal - achieved
    goals = {"absolute": [goal], "relative": [offset], "both": [goal, offset]}[inputs.goal] + direction(
        offset
    )
    goals += [offset.abs()] if inputs.mismatch else []
    if inputs.effector:
        effector = effector_position(observation.take(inputs.effector), achieved, inputs.effector_offset)
        goals = [cat(goals) * (1 - subgoal), (goal - effector) * subgoal, subgoal]
        parts += direction(achieved - effector) if inputs.effector_direction else []
        parts += [achieved - effector] if inputs.effector_gap else []
    shift, scale = (spread(goal.program, each) for each in (inputs.shift, inputs.scale))
    return ((cat(parts + goals) - shift) * scale).clamp(-inputs.clip, inputs.clip)
