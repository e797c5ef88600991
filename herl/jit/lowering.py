"""Translates the recorded torch calls of a step to operations on tiles.

To support another elementwise function or reduction, add it to a table below. A new function of vectors also
needs its entry in `tile.DERIVATIVES`.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from herl.core.types import Array
from herl.jit import functions, kernels, tile
from herl.jit.builder import Vector
from herl.jit.codes import DETACHED, MIXES_ROWS, ROW_BITS, Columns, batch_axis, row_codes
from herl.jit.program import Buffer, Place, Program
from herl.jit.tile import Tile
from herl.jit.tracing import NOISE, Call, Recorder, is_number, map_tensors, require_support, tensors_in

INPUTS_PER_TASK = 48
"""A weight's step is shared out in parts of this many inputs, whose values fit a core's own cache."""


def _clamp(x: Tile, min: Tile | None = None, max: Tile | None = None) -> Tile:
    x = x.map(Vector.maximum, min) if min else x
    return x.map(Vector.minimum, max) if max else x


ARITHMETIC: dict[str, Callable[..., Tile]] = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda x, y: y - x,
    "mul": operator.mul,
    "div": operator.truediv,
    "rdiv": lambda x, y: y / x,
    "neg": operator.neg,
    "square": lambda x: x * x,
    "pow": lambda x, exponent: reduce(operator.mul, [x] * int(exponent)),
    "sqrt": lambda x: x.map(Vector.sqrt),
    "abs": lambda x: x.map(abs),
    "exp": lambda x: x.map(functions.exp),
    "tanh": lambda x: x.map(functions.tanh),
    "sigmoid": lambda x: x.map(functions.sigmoid),
    "softplus": lambda x: x.map(functions.softplus),
    "relu": lambda x, inplace=False: x.map(functions.relu),
    "clamp": _clamp,
    "clip": _clamp,
    # As in torch, equal operands share the gradient.
    "minimum": lambda x, y: (_clamp(x, max=y) + _clamp(y, max=x)) * 0.5,
    "maximum": lambda x, y: (_clamp(x, min=y) + _clamp(y, min=x)) * 0.5,
    "where": lambda condition, x, y: x.only_where(condition) + y.only_where(1 - condition),
}
LOGIC: dict[str, Callable[..., Tile]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq": lambda x, y: (x <= y) * (y <= x),
    "and": operator.mul,
    "or": lambda x, y: x.map(Vector.maximum, y),
    "invert": lambda x: 1 - x,
}
ELEMENTWISE = ARITHMETIC | LOGIC
REDUCTIONS: dict[str, Callable[[Tile, int], Tile]] = {
    "sum": Tile.sum,
    "mean": Tile.mean,
    "amax": Tile.amax,
    "amin": lambda x, rows: -(-x).amax(rows),
    "max": Tile.max,
    "min": lambda x, rows: -(-x).max(rows),
    "argmax": lambda x, rows: x.argmax(),
    # The relu gives the norm of a zero vector the gradient 0, as in torch.
    "linalg_vector_norm": lambda x, rows: (x * x).sum(rows).map(functions.relu).map(Vector.sqrt),
}
MOVES = {"getitem", "cat", "stack", "chunk", "split", "unbind", "clone", "contiguous", "repeat", "flip"}
MOVES |= {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "T", "transpose", "permute"}
MOVES |= {"expand", "expand_as", "broadcast_tensors"}
CONSTANTS = {"tensor", "arange", "linspace", "zeros", "ones", "full", "zeros_like", "ones_like", "full_like"}


class Output(NamedTuple):
    """A result of the step, which the machine code writes to an array [K, *layout]."""

    name: str
    layout: tuple[int, int]
    shape: tuple[int, ...]
    """The result's shape, with any axis of the batch moved to the front."""
    axis: int | None

    def tensor(self, array: Array) -> Tensor:
        """The result in its own shape, from an array [..., *layout]."""
        leading = array.ndim - 2
        array = array.reshape(array.shape[:leading] + self.shape)
        return torch.from_numpy(np.rollaxis(array, leading, leading + self.axis + 1) if self.axis else array)


class Lowering:
    """Adds one variant of a step to the program of the `others`, or raises `NotCompilableError`.

    Attributes:
        tensors: The real tensors that the machine code works on, such as weights.
        outputs: The step's first result, and then its metrics.
        optimizers: For each optimizer's port, its call and its count of steps.
        products: The multiply-adds in one pass through the largest network that the step trains.
    """

    def __init__(self, recorded: Recorder, variant: Hashable, others: Sequence["Lowering"]) -> None:
        require_support(not recorded.obstacle, str(recorded.obstacle))
        self.recorded, self.products = recorded, 0
        self._batch_sizes = {len(each) for each in recorded.inputs.values() if each.ndim}
        self.program: Program = others[0].program if others else Program(max(self._batch_sizes))
        self.tensors: set[Tensor] = set()
        self.optimizers: dict[Hashable, tuple[Call, Array]] = {}
        self._columns, self._draws = Columns(), count()
        self._inputs = {each: name for name, each in recorded.inputs.items()}
        self._codes: dict[Tensor, Tensor] = {}
        """The codes of those placeholders that a later call still needs."""
        self._storages: dict[int, tuple[Buffer, bool]] = others[0]._storages if others else {}
        """The buffer for the memory of each real tensor, and whether that belongs to a layer."""
        self._layer_uses: dict[Tensor, list[tuple[int, Tile, Tile]]] = defaultdict(list)
        """For a weight or a bias: the number of the stacked layer, its input and its output in each use."""
        self._value_uses: dict[Tensor, list[Tile]] = defaultdict(list)
        """The tiles that any other real tensor was read into."""

        used = [tensors_in(each) for each in (*(call.arguments for call in recorded.calls), recorded.results)]
        last_use = {each: index for index, tensors in enumerate(used) for each in tensors}
        for index, call in _without_fused_relus(recorded.calls):
            self._translate(call)
            self._codes = {key: each for key, each in self._codes.items() if last_use.get(key, 0) > index}
        first, metrics = recorded.results
        self.outputs = [self._output(name, each) for name, each in [("", first), *metrics.items()]]
        draws = {draw for each in (self, *others) for draw in each.recorded.draws}
        require_support(
            len(draws) <= 1, "the update draws noise of several shapes or with several generators"
        )
        is_alike = all(each.outputs[0] == self.outputs[0] for each in others)
        require_support(is_alike, "the shape of the update's errors varies")
        self.program.finish_variant(variant)

    def _translate(self, call: Call) -> None:
        """Add the call to the program, and note the codes of its results."""
        name, given, first = call.name, set(tensors_in(call.arguments)), [*call.arguments, None][0]
        if name in ("min", "max") and isinstance(call.result, Tensor):
            # Without an axis, these compare two tensors or reduce a whole one.
            pairwise, overall = ("minimum", "amin") if name == "min" else ("maximum", "amax")
            name = pairwise if len(call.arguments) == 2 else overall
        is_in_place = call.function.__name__ == f"{name}_" or (name in ELEMENTWISE and call.result is first)
        if is_in_place:
            is_safe = name in ELEMENTWISE and self._may_overwrite(first, call.has_gradients)
            require_support(is_safe, "the update changes a stored or shared tensor in place")
        codes = None
        with suppress(TypeError):
            codes = self._compute(call, name) if _has_plain_arguments(call, name) else None
        require_support(codes is not None, f"the engine does not support the update's call of `{name}`")
        for result, each in zip(tensors_in(call.result), tensors_in(codes), strict=False):
            # A call that merely returns its argument, as `contiguous` may, leaves that its gradient.
            if is_in_place or result not in given:
                each = each.reshape(result.shape).contiguous()
                self._codes[result] = each if call.has_gradients else each | DETACHED

    def _compute(self, call: Call, name: str) -> Any:
        """The codes of the call's results. An argument that no operation here takes raises a TypeError."""
        if name in ELEMENTWISE:
            return self._elementwise(call, name)
        if name in REDUCTIONS:
            return call.invoke(partial(self._reduce, name, tensors_in(call.result)[0]), call.arguments)
        if name in MOVES:
            return self._move(call)
        if name in NOISE:
            return self._draw(call)
        if name in CONSTANTS and len(given := tensors_in(call.arguments)) == name.count("_like"):
            # It is made again, since the step may have changed it in place later.
            codes = self._constant(call.invoke(call.function, call.arguments))
            return codes + (self._encode(given[0]) & ROW_BITS) if given else codes
        if name in ("detach", "data"):
            return self._encode(call.arguments[0]) | DETACHED
        if name in ("float", "to") and call.result.dtype == torch.float32:
            return self._encode(call.arguments[0])
        method = getattr(self, f"lower_{name}", None)
        return method and call.invoke(partial(method, call), call.arguments)

    def _views_of(self, tensor: Tensor) -> set[Tensor]:
        """The step's tensors that share this one's memory, and that are still needed."""
        return {each for each in self._codes if _storage(each) == _storage(tensor)}

    def _may_overwrite(self, tensor: Any, has_gradients: bool) -> bool:
        """Whether changing a tensor in place is the same as making a new one."""
        is_stored = _storage(tensor) in map(_storage, self.tensors)
        if is_stored or self._views_of(tensor) != {tensor}:
            return False
        return has_gradients or bool((self._encode(tensor) & DETACHED).all())

    # Tensors that enter and leave the step

    def _encode(self, tensor: Tensor) -> Tensor:
        """The codes of a tensor. One that the step has not made is read from its memory at this point."""
        if tensor in self._inputs and tensor not in self._codes:
            self._codes[tensor] = self._read(self._inputs[tensor], tensor)
        if tensor in self.recorded.placeholders:
            require_support(tensor in self._codes, "the update uses indices, or a parameter's outdated view")
            return self._codes[tensor]
        if not tensor.is_floating_point() or not tensor.numel():
            self.tensors.add(tensor)
            return self._constant(tensor)
        values = tile.blank(self.program, tensor.numel(), is_shared=True)
        values.filled_by(kernels.spread, self._place(tensor, is_layer=False), values.width)
        self._value_uses[tensor].append(values)
        return self._columns.add(values).reshape(tensor.shape)

    def _place(self, tensor: Tensor, is_layer: bool) -> Place:
        """Where a real tensor lies.

        Layers are trained in parallel tasks, and Python counts Adam's steps ahead. `Program.call` sees
        neither, so it could not order a plain read of such a tensor, and that is refused.
        """
        is_plain = tensor.dtype == torch.float32 and tensor.is_contiguous() and not tensor._backward_hooks
        require_support(is_plain, "a parameter has a gradient hook, or is not a contiguous tensor of float32")
        require_support(tensor not in self.recorded.placeholders, "the update computes a layer's weights")
        self.tensors.add(tensor)
        new = Buffer(0, tensor.detach().numpy()), is_layer
        buffer, was_layer = self._storages.setdefault(_storage(tensor), new)
        reason = "the update uses the weights of a layer outside that layer, or an optimizer's count of steps"
        require_support(was_layer == is_layer, reason)
        return Place(buffer, tensor.data_ptr() - buffer.address)

    def _read(self, port: Hashable, tensor: Tensor) -> Tensor:
        """The codes of an input, which is a single number or has a row for each transition."""
        if not tensor.ndim:
            return self._columns.add(tile.read(self.program, port, 1, is_shared=True))[0]
        columns = self._columns.add(tile.read(self.program, port, tensor[0].numel()))
        return (row_codes(len(tensor))[:, None] + columns).reshape(tensor.shape)

    def _draw(self, call: Call) -> Tensor:
        noise = call.result
        is_batch = noise.ndim in (1, 2) and len(noise) in self._batch_sizes and noise.is_contiguous()
        require_support(is_batch, "the update draws noise that is not [B] or [B, width]")
        return self._read(("noise", next(self._draws)), noise)

    def _constant(self, tensor: Tensor) -> Tensor:
        values, indices = tensor.detach().unique(return_inverse=True)
        return self._columns.add(tile.constant(self.program, values.tolist()))[indices]

    def _number(self, call: Call, position: int) -> Tensor:
        """The code for a Python number among a call's arguments, which may differ at the next step."""
        number = tile.constant(self.program, [call.arguments[position]])
        call.numbers[position] = number.place.buffer.memory  # type: ignore[assignment]
        return self._columns.add(number)[0]

    def _output(self, name: str, tensor: Tensor) -> Output:
        codes = self._encode(tensor)
        axis = batch_axis(codes)
        codes, rows = (codes, 0) if axis is None else (codes.movedim(axis, 0), codes.shape[axis])
        matrix = codes.reshape(rows or 1, -1)
        output = Output(name, (len(matrix), matrix.shape[1]), tuple(codes.shape), axis)
        self._columns.apply(lambda values: values.write(output, rows), matrix)
        return output

    # Families of operations

    def _elementwise(self, call: Call, name: str) -> Tensor:
        shape, operands = call.result.shape, {}
        if not call.result.numel():
            return self._constant(call.result)
        for position, argument in enumerate(call.arguments):
            if isinstance(argument, Tensor):
                operands[position] = self._encode(argument).expand(shape)
            elif is_number(argument) and name != "pow":
                operands[position] = self._number(call, position).expand(shape)
        if not shape or len(shape) - 1 in map(batch_axis, operands.values()):
            operands = {position: each[..., None] for position, each in operands.items()}

        def function(*tiles: Tile) -> Tile:
            arguments = dict(enumerate(call.arguments)) | dict(zip(operands, tiles, strict=True))
            return call.invoke(ELEMENTWISE[name], list(arguments.values()))

        # A tile of width 1 broadcasts by itself.
        narrowed = [each[..., :1] if (each == each[..., :1]).all() else each for each in operands.values()]
        return self._columns.apply(function, *narrowed).expand_as(next(iter(operands.values())))

    def _reduce(self, name: str, result: Tensor, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        codes = self._encode(x)
        if not codes.numel():
            return self._constant(result)
        axis: Any = batch_axis(codes)
        axes = list(range(codes.ndim))
        reduced = axes if dim in (None, (), []) else [axes[each] for each in np.atleast_1d(dim)]
        rows = codes.shape[axis] if axis in reduced else 0
        require_support(not (rows and name == "argmax"), MIXES_ROWS)
        within = [each for each in reduced if each != axis]
        others = [each for each in axes if each not in within]
        vectors = codes.permute(others + within).reshape(*(codes.shape[each] for each in others), -1)
        codes = self._columns.apply(lambda each: REDUCTIONS[name](each, rows), vectors)
        return codes.select(others.index(axis), 0) & ~ROW_BITS if rows else codes

    def _move(self, call: Call) -> Any:
        if call.name != "getitem":
            return call.invoke(call.function, map_tensors(self._encode, call.arguments))
        values, index = call.arguments
        is_stored = self.recorded.placeholders.isdisjoint(tensors_in(index))
        require_support(is_stored, "the update indexes with a tensor that it has computed")
        self.tensors.update(tensors_in(index))
        return self._encode(values)[index]

    def _on_batch(self, function: Callable[..., Tile], *operands: Tensor) -> Tensor:
        """Apply one of the operations that have no kernel for shared tiles."""

        def checked(first: Tile, *others: Tile) -> Tile:
            require_support(not first.is_shared, "the update applies a network to a constant")
            return function(first, *others)

        return self._columns.apply(checked, *operands)

    # Single operations, which `_compute` finds by their names

    def lower_sort(self, call: Call, values: Tensor, dim: int = -1) -> Tensor:
        return self._columns.apply(Tile.sorted, self._encode(values).movedim(dim, -1)).movedim(-1, dim)

    def lower_layer_norm(self, call: Call, values: Tensor, shape: Sequence[int]) -> Tensor:
        require_support(len(shape) == 1, "the update calls `layer_norm` on several axes")
        return self._on_batch(tile.norm_relu, self._encode(values))

    def lower_quantile_huber_loss(self, call: Call, *operands: Tensor) -> Tensor:
        return self._on_batch(tile.quantile_huber_loss, *map(self._encode, operands))

    def lower_baddbmm(self, call: Call, bias: Tensor, values: Tensor, weight: Tensor) -> Tensor:
        """A stack of layers, or a single one."""
        inputs, outputs = weight.shape[-2:]
        weights, biases = self._place(weight, is_layer=True), self._place(bias, is_layer=True)
        require_support(bias.numel() * inputs == weight.numel(), "a layer has not one bias for each output")

        def layer(copy: int, given: Tile) -> Tile:
            places = weights.after(copy * inputs * outputs), biases.after(copy * outputs)
            result = tile.linear(given, *places, outputs)
            self._layer_uses[weight].append((copy, given, result))
            self._layer_uses[bias].append((copy, given.like(1), result))
            return result

        stack = self._encode(values).reshape(-1, *values.shape[-2:])
        return torch.stack([self._on_batch(partial(layer, copy), each) for copy, each in enumerate(stack)])

    lower_addmm = lower_baddbmm

    def lower_adam_step(self, call: Call, loss: Tensor, parameters: Any, *state: Any) -> list[Tensor]:
        means, squares, steps, *schedule = state
        require_support(not tensors_in(schedule), "a learning rate is a tensor")
        port, code = ("adam", id(steps)), self._encode(loss)
        require_support(port not in self.optimizers, "an optimizer takes two steps in one update")
        require_support(not code & ROW_BITS, MIXES_ROWS)
        self._place(steps, is_layer=True)
        self.optimizers[port] = call, steps.numpy()
        # Python computes the factors from the last two arguments, so these may change.
        call.numbers = {position: np.empty(1) for position in (5, 6)}
        self.products = max(self.products, max(self._batch_sizes) * sum(map(Tensor.numel, parameters)))
        wanted = {result for each in parameters for _, _, result in self._layer_uses[each]}
        wanted |= {values for each in parameters for values in self._value_uses[each]}
        found = tile.gradients(self._columns.gather(code), wanted)
        factors = tile.read(self.program, port, 2, is_shared=True)

        def train(places: list[Place], first: int, size: int, gradient: Place) -> None:
            own = (each.after(first) for each in places)
            self.program.call(kernels.adam, *own, gradient, size, factors.place)

        parts = []
        for parameter, *moments in zip(parameters, means, squares, strict=True):
            uses = self._layer_uses[parameter]
            places = [self._place(each, is_layer=bool(uses)) for each in (parameter, *moments)]
            if uses:
                parts += [(places, *part) for part in _parts_of_layer(parameter.numel(), uses, found)]
                continue
            gradient = _added([found[each] for each in self._value_uses[parameter] if each in found])
            for index in range(parameter.numel()):
                train(places, index, 1, gradient.at(index))
            # In torch, earlier views of the parameter now show its new value.
            for view in self._views_of(parameter):
                del self._codes[view]
        # The largest tasks come first, so that the threads finish at nearly the same time.
        for places, first, size, pairs in sorted(parts, key=lambda part: -part[2]):
            with self.program.task():
                train(places, first, size, _added([tile.outer_sum(*pair) for pair in pairs]).place)
        if parts:
            self.program.wait_for_tasks()
        return []

    def lower_polyak_update(self, call: Call, followers: Any, leaders: Any, rate: Any) -> list[Tensor]:
        code = self._encode(rate) if isinstance(rate, Tensor) else self._number(call, 2)
        share = self._columns.gather(code)
        self.program.wait_for_tasks()
        for pair in zip(followers, leaders, strict=True):
            with self.program.task():
                places = [self._place(each, is_layer=True) for each in pair]
                self.program.call(kernels.polyak, *places, pair[0].numel(), share.place)
        self.program.wait_for_tasks()
        return []


def _without_fused_relus(calls: list[Call]) -> Iterator[tuple[int, Call]]:
    """The numbered calls, less each `relu_` after a layer norm, whose kernel includes it."""
    numbered = enumerate(calls)
    for index, call in numbered:
        if call.name == "layer_norm":
            index, following = next(numbered, (index, call))
            is_fused = following.name == "relu" and following.result is call.result
            require_support(is_fused, "the update calls `layer_norm` without `relu_` straight after it")
        yield index, call


def _has_plain_arguments(call: Call, name: str) -> bool:
    """Whether the call means what the tables above take it to mean."""
    types = {each.dtype for each in tensors_in(call.result)}
    # An array could change unnoticed, whereas a list is copied and compared.
    if "out" in call.keywords or tensors_in(call.arguments, np.ndarray):
        return False
    if name == "pow":
        return is_number(call.arguments[1]) and call.arguments[1] in (1, 2, 3, 4)
    if name == "linalg_vector_norm":
        return len(call.arguments) == 1 + len(call.keywords)
    if name in ELEMENTWISE:
        is_logic = types == {torch.bool}
        if is_logic != (name in LOGIC) or call.function is Tensor.where:
            return False
    return types <= {torch.float32, torch.int64, torch.bool}


def _parts_of_layer(
    size: int, uses: list[tuple[int, Tile, Tile]], gradients: dict[Tile, Tile]
) -> list[tuple[int, int, list[tuple[Tile, Tile]]]]:
    """Split a weight or a bias into parts: their first number, their size, and the pairs for `outer_sum`."""
    _, inputs, outputs = uses[0]
    zeros, parts = tile.blank(inputs.program, outputs.width, is_shared=True), []
    copies = range(size // (inputs.width * outputs.width))
    for copy, first in product(copies, range(0, inputs.width, INPUTS_PER_TASK)):
        pairs = [(given, gradients[out]) for own, given, out in uses if own == copy and out in gradients]
        pairs = [(given[first : first + INPUTS_PER_TASK], back) for given, back in pairs or [(inputs, zeros)]]
        start = (copy * inputs.width + first) * outputs.width
        parts.append((start, pairs[0][0].width * outputs.width, pairs))
    return parts


def _added(tiles: list[Tile]) -> Tile:
    return reduce(operator.add, tiles)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
