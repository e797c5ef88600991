"""Translates the recorded torch calls of a step to operations on tiles.

It knows the calls that herl's agents make. To support another elementwise function or reduction, add it to a
table below. A new function of vectors also needs its entry in `tile.DERIVATIVES`.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from itertools import product, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from herl.core import Array
from herl.jit import functions, kernels, tile
from herl.jit.builder import Vector
from herl.jit.codes import DETACHED, MIXES_ROWS, ROW_BITS, Columns, batch_axis, row_codes
from herl.jit.program import Buffer, Place, Program
from herl.jit.tile import Tile
from herl.jit.tracing import Call, Recorder, require_support, tensors_in

INPUTS_PER_TASK = 48
"""A weight's step is shared out in parts of this many inputs, whose values fit a core's own cache."""
ELEMENTWISE: dict[str, Callable[..., Tile]] = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda x, y: y - x,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "square": lambda x: x * x,
    "abs": lambda x: x.map(abs),
    "exp": lambda x: x.map(functions.exp),
    "tanh": lambda x: x.map(functions.tanh),
    "softplus": lambda x: x.map(functions.softplus),
    "relu": lambda x: x.map(functions.relu),
    "clamp": lambda x, min=-np.inf, max=np.inf: x.map(Vector.maximum, min).map(Vector.minimum, max),
    "lt": operator.lt,
    "gt": lambda x, y: x.like(y) < x,
    "eq": lambda x, y: (x <= y) * (x.like(y) <= x),
}
REDUCTIONS: dict[str, Callable[[Tile, int], Tile]] = {
    "sum": Tile.sum,
    "mean": Tile.mean,
    "amax": Tile.amax,
    "amin": lambda x, rows: -(-x).amax(rows),
    "argmax": lambda x, rows: x.argmax(),
    "linalg_vector_norm": lambda x, rows: (x * x).sum(rows).map(Vector.sqrt),
}
MOVES = {"getitem", "cat", "stack", "chunk", "expand", "reshape", "flatten", "unflatten", "transpose"}


class Lowering:
    """Adds one variant of a step to the program of the `others`, or raises `NotCompilableError`.

    Attributes:
        buffers: The stored tensors that the machine code works on, such as weights, with their memory.
        outputs: The ports of the step's result and then of its metrics: a name, and (rows, width).
        optimizers: For each optimizer's port, its count of steps, its learning rate and its `halving`.
        draws: The shape and the generator of each draw of random numbers.
        products: The multiply-adds in one pass through the largest network that the step trains.
    """

    def __init__(self, recorded: Recorder, variant: Hashable, others: Sequence["Lowering"]) -> None:
        self._rows = max(len(each) for each in recorded.inputs.values() if each.ndim)
        self.program: Program = others[0].program if others else Program(self._rows)
        self.buffers: dict[Tensor, Buffer] = {}
        self.optimizers: dict[Hashable, tuple[Array, float, float | None]] = {}
        self.draws: list[tuple[torch.Size, torch.Generator]] = []
        self.products, self._columns = 0, Columns()
        self._made, self._inputs = recorded.made, {each: name for name, each in recorded.inputs.items()}
        self._codes: dict[Tensor, Tensor] = {}
        """The codes of those of the step's tensors that a later call still needs."""
        self._layer_uses: dict[Tensor, list[tuple[int, Tile, Tile]]] = defaultdict(list)
        """For a weight or a bias: the number of the stacked layer, its input and its output in each use."""
        self._value_uses: dict[Tensor, list[Tile]] = defaultdict(list)
        """The tiles that any other stored tensor was read into."""

        # The kernel of a layer norm includes the `relu_` that follows it in a network.
        normalized = {call.result for call in recorded.calls if call.name == "layer_norm"}
        calls = [call for call in recorded.calls if not (call.name == "relu" and call.result in normalized)]
        results = {"": recorded.results[0]} | recorded.results[1]
        used = [*(tensors_in(call.arguments) for call in calls), results.values()]
        last_use = {each: index for index, tensors in enumerate(used) for each in tensors}
        for index, call in enumerate(calls):
            for result, codes in zip(tensors_in(call.result), tensors_in(self._compute(call)), strict=False):
                codes = codes.reshape(result.shape).contiguous()
                self._codes[result] = codes if call.has_gradients else codes | DETACHED
            self._codes = {key: each for key, each in self._codes.items() if last_use.get(key, 0) > index}
        self.outputs = [self._output(name, each) for name, each in results.items()]
        draws = {draw for each in (self, *others) for draw in each.draws}
        require_support(len(draws) <= 1, "the update draws noise of several shapes or generators")
        self.program.finish_variant(variant)
        del self._made, self._inputs, self._codes  # This frees the tensors of the recorded step.

    def _compute(self, call: Call) -> Any:
        """Add the call to the program, and return the codes of its results."""
        name, unsupported = call.name, f"the engine does not support the update's call of `{call.name}`"
        # A network's `relu_` overwrites only a layer's output, which nothing else reads.
        is_in_place = call.function.__name__ == f"{name}_" and name != "relu"
        require_support(not is_in_place and not tensors_in([*call.keywords.values()]), unsupported)
        if name in ELEMENTWISE:
            return self._elementwise(call)
        if name in REDUCTIONS:
            return self._reduce(call, *call.arguments, **call.keywords)
        if name in MOVES:
            return self._move(call, *call.arguments)
        require_support(hasattr(self, f"lower_{name}"), unsupported)
        return getattr(self, f"lower_{name}")(call, *call.arguments, **call.keywords)

    # Tensors that enter and leave the step

    def _encode(self, tensor: Tensor) -> Tensor:
        """The codes of a tensor. A stored one is read from its memory at this point."""
        if tensor in self._inputs and tensor not in self._codes:
            self._codes[tensor] = self._read(self._inputs[tensor], tensor)
        if tensor in self._made:
            require_support(tensor in self._codes, "the update uses the indices of `sort`")
            return self._codes[tensor]
        if not tensor.is_floating_point() or not tensor.numel():
            return self._constant(tensor)
        values = tile.blank(self.program, tensor.numel(), is_shared=True)
        values.filled_by(kernels.spread, self._place(tensor), values.width)
        self._value_uses[tensor].append(values)
        return self._columns.add(values).reshape(tensor.shape)

    def _place(self, tensor: Tensor) -> Place:
        """Where a stored tensor lies."""
        is_plain = tensor.dtype == torch.float32 and tensor.is_contiguous() and not tensor._backward_hooks
        require_support(is_plain, "a parameter has a gradient hook, or is not a contiguous tensor of float32")
        require_support(tensor not in self._made, "the update computes a layer's weights")
        return Place(self.buffers.setdefault(tensor, Buffer(0, tensor.detach().numpy())))

    def _read(self, port: Hashable, tensor: Tensor) -> Tensor:
        """The codes of an input, which is a single number or has a row for each transition."""
        if not tensor.ndim:
            return self._columns.add(tile.read(self.program, port, 1, is_shared=True))[0]
        columns = self._columns.add(tile.read(self.program, port, tensor[0].numel()))
        return (row_codes(len(tensor))[:, None] + columns).reshape(tensor.shape)

    def _constant(self, tensor: Tensor) -> Tensor:
        values, indices = tensor.detach().unique(return_inverse=True)
        return self._columns.add(tile.constant(self.program, values.tolist()))[indices]

    def _output(self, name: str, tensor: Tensor) -> tuple[str, torch.Size]:
        codes = self._encode(tensor)
        axis = batch_axis(codes)
        rows = codes[None] if axis is None else codes.movedim(axis, 0)
        matrix = rows.reshape(len(rows), -1)
        self._columns.apply(lambda values: values.write((name, matrix.shape)), matrix)
        return name, matrix.shape

    # Families of operations

    def _elementwise(self, call: Call) -> Tensor:
        shape, arguments = call.result.shape, dict(enumerate(call.arguments))
        if not call.result.numel():
            return self._constant(call.result)
        tensors = {position: each for position, each in arguments.items() if isinstance(each, Tensor)}
        operands = {position: self._encode(each).expand(shape) for position, each in tensors.items()}
        if not shape or len(shape) - 1 in map(batch_axis, operands.values()):
            operands = {position: each[..., None] for position, each in operands.items()}

        def function(*tiles: Tile) -> Tile:
            with_tiles = arguments | dict(zip(operands, tiles, strict=True))
            return ELEMENTWISE[call.name](*with_tiles.values(), **call.keywords)

        # A tile of width 1 broadcasts by itself.
        narrowed = [each[..., :1] if (each == each[..., :1]).all() else each for each in operands.values()]
        return self._columns.apply(function, *narrowed).expand_as(next(iter(operands.values())))

    def _reduce(self, call: Call, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        codes = self._encode(x)
        if not codes.numel():
            return self._constant(call.result)
        axis: Any = batch_axis(codes)
        axes = list(range(codes.ndim))
        reduced = axes if dim is None else [axes[each] for each in np.atleast_1d(dim)]
        rows = codes.shape[axis] if axis in reduced else 0
        require_support(not (rows and call.name == "argmax"), MIXES_ROWS)
        within = [each for each in reduced if each != axis]
        others = [each for each in axes if each not in within]
        vectors = codes.permute(others + within).reshape(*(codes.shape[each] for each in others), -1)
        codes = self._columns.apply(lambda each: REDUCTIONS[call.name](each, rows), vectors)
        return codes.select(others.index(axis), 0) & ~ROW_BITS if rows else codes

    def _move(self, call: Call, values: Tensor | Sequence[Tensor], *others: Any) -> Any:
        is_constant = self._made.isdisjoint(tensors_in(others))
        require_support(is_constant, "the update indexes with a tensor that it has computed")
        codes = self._encode(values) if isinstance(values, Tensor) else list(map(self._encode, values))
        return call.function(codes, *others, **call.keywords)

    # Single operations, which `_compute` finds by their names

    def lower_detach(self, call: Call, values: Tensor) -> Tensor:
        return self._encode(values) | DETACHED

    def lower_float(self, call: Call, values: Tensor) -> Tensor:
        return self._encode(values)

    def lower_zeros_like(self, call: Call, like: Tensor) -> Tensor:
        return self._constant(call.result) + (self._encode(like) & ROW_BITS)

    def lower_randn(self, call: Call, shape: torch.Size, generator: torch.Generator, device: Any) -> Tensor:
        self.draws.append((shape, generator))
        return self._read(("noise", len(self.draws) - 1), call.result)

    def lower_sort(self, call: Call, values: Tensor, dim: int = -1) -> Tensor:
        return self._columns.apply(Tile.sorted, self._encode(values).movedim(dim, -1)).movedim(-1, dim)

    def lower_layer_norm(self, call: Call, values: Tensor, shape: Sequence[int]) -> Tensor:
        return self._columns.apply(tile.norm_relu, self._encode(values))

    def lower_baddbmm(self, call: Call, bias: Tensor, values: Tensor, weight: Tensor) -> Tensor:
        """A stack of layers, or a single one."""
        inputs, outputs = weight.shape[-2:]
        weights, biases = self._place(weight), self._place(bias)
        require_support(bias.numel() * inputs == weight.numel(), "a layer has not one bias for each output")

        def layer(copy: int, given: Tile) -> Tile:
            places = weights.after(copy * inputs * outputs), biases.after(copy * outputs)
            result = tile.linear(given, *places, outputs)
            self._layer_uses[weight].append((copy, given, result))
            self._layer_uses[bias].append((copy, given.like(1), result))
            return result

        stack = self._encode(values).reshape(-1, *values.shape[-2:])
        return torch.stack([self._columns.apply(partial(layer, at), each) for at, each in enumerate(stack)])

    lower_addmm = lower_baddbmm

    def lower_adam_step(self, call: Call, loss: Tensor, parameters: Any, *state: Any) -> None:
        means, squares, steps, learning_rate, halving = state
        port = ("adam", id(steps))
        require_support(port not in self.optimizers, "an optimizer takes two steps in one update")
        self._place(steps)
        self.optimizers[port] = steps.numpy(), learning_rate, halving
        self.products = max(self.products, self._rows * sum(map(Tensor.numel, parameters)))
        wanted = {result for each in parameters for _, _, result in self._layer_uses[each]}
        wanted |= {values for each in parameters for values in self._value_uses[each]}
        found = tile.gradients(self._columns.gather(self._encode(loss)), wanted)
        factors = tile.read(self.program, port, 2, is_shared=True)

        def train(places: list[Place], first: int, size: int, gradient: Place) -> None:
            own = (each.after(first) for each in places)
            self.program.call(kernels.adam, *own, gradient, size, factors.place)

        parts = []
        for parameter, *moments in zip(parameters, means, squares, strict=True):
            places = [self._place(each) for each in (parameter, *moments)]
            if uses := self._layer_uses[parameter]:
                require_support(not self._value_uses[parameter], "the update uses a weight outside its layer")
                parts += [(places, *part) for part in _parts_of_layer(parameter.numel(), uses, found)]
                continue
            gradient = reduce(operator.add, filter(None, map(found.get, self._value_uses[parameter])))
            for index in range(parameter.numel()):
                train(places, index, 1, gradient.at(index))
        # The largest tasks come first, so that the threads finish at nearly the same time.
        for places, first, size, pairs in sorted(parts, key=lambda part: -part[2]):
            with self.program.task():
                train(places, first, size, reduce(operator.add, list(starmap(tile.outer_sum, pairs))).place)
        if parts:
            self.program.wait_for_tasks()

    def lower_polyak_update(self, call: Call, followers: Any, leaders: Any, rate: Any) -> None:
        share = self._columns.gather(self._encode(torch.as_tensor(rate)))
        self.program.wait_for_tasks()
        for pair in zip(followers, leaders, strict=True):
            with self.program.task():
                self.program.call(kernels.polyak, *map(self._place, pair), pair[0].numel(), share.place)
        self.program.wait_for_tasks()


def _parts_of_layer(
    size: int, uses: list[tuple[int, Tile, Tile]], gradients: dict[Tile, Tile]
) -> list[tuple[int, int, list[tuple[Tile, Tile]]]]:
    """Split a weight or a bias into parts: their first number, their size, and the pairs for `outer_sum`."""
    _, inputs, outputs = uses[0]
    copies, parts = range(size // (inputs.width * outputs.width)), []
    for copy, first in product(copies, range(0, inputs.width, INPUTS_PER_TASK)):
        pairs = [(given, gradients[out]) for own, given, out in uses if own == copy and out in gradients]
        pairs = [(given[first : first + INPUTS_PER_TASK], back) for given, back in pairs]
        start = (copy * inputs.width + first) * outputs.width
        parts.append((start, pairs[0][0].width * outputs.width, pairs))
    return parts
