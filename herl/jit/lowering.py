"""Translates the recorded torch calls of a step to operations on tiles.

Each tensor of the step is described by a tensor of integer codes with the same shape. A code says which
feature of which tile holds that element, and in which row of the batch:

    code = column * COLUMN + row code

An operation that only moves elements, such as a slice, `cat` or `transpose`, is simply applied to the codes.
So it costs nothing, and follows torch's rules for axes. An operation that computes finds the batch's axis
from the row codes, and becomes one operation on tiles for each vector along the last axis.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from herl.core.types import Array
from herl.jit import functions, kernels, tile
from herl.jit.builder import Vector
from herl.jit.program import Buffer, Place, Program
from herl.jit.tile import Tile
from herl.jit.tracing import NOISE, Call, NotCompilableError, Recorder, is_number, name_of, tensors_in

COLUMN = 2**40
"""An even column is a feature of a tile, and the odd one after it is the same feature without a gradient."""
INPUTS_PER_TASK = 48
"""A weight's step is shared out in parts of this many inputs, whose values fit a core's own cache."""


def _relu(x: Tile, inplace: bool = False) -> Tile:
    return x.function(functions.relu, Tile.only_where)


def _sqrt(x: Tile) -> Tile:
    return x.function(Vector.sqrt, lambda back, y: back / (y * 2))


def _clamp(x: Tile, min: Tile | None = None, max: Tile | None = None) -> Tile:
    x = x.at_least(min) if min else x
    return x.at_most(max) if max else x


ARITHMETIC: dict[str, Callable[..., Tile]] = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda x, y: y - x,
    "mul": operator.mul,
    "div": operator.truediv,
    "rdiv": lambda x, y: y / x,
    "neg": operator.neg,
    "square": lambda x: x * x,
    "pow": lambda x, exponent: reduce(operator.mul, [x] * exponent),
    "sqrt": _sqrt,
    "abs": lambda x: x.function(abs, lambda back, _: back * ((x.like(0) < x) - (x < 0))),
    "exp": lambda x: x.function(functions.exp, operator.mul),
    "tanh": lambda x: x.function(functions.tanh, lambda back, y: back.map(functions.through_tanh, y)),
    "sigmoid": lambda x: x.function(functions.sigmoid, lambda back, y: back * y * (1 - y)),
    "softplus": lambda x: x.function(functions.softplus, lambda back, _: back * x.map(functions.sigmoid)),
    "relu": _relu,
    "clamp": _clamp,
    "clip": _clamp,
    # As in torch, equal operands share the gradient.
    "minimum": lambda x, y: (x.at_most(y) + y.at_most(x)) * 0.5,
    "maximum": lambda x, y: (x.at_least(y) + y.at_least(x)) * 0.5,
    "where": lambda condition, x, y: x.only_where(condition) + y.only_where(1 - condition),
}
LOGIC: dict[str, Callable[..., Tile]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq": lambda x, y: (x <= y) * (y <= x),
    "and": operator.mul,
    "or": Tile.at_least,
    "invert": lambda x: 1 - x,
}
REDUCTIONS: dict[str, Callable[[Tile, int], Tile]] = {
    "sum": Tile.sum,
    "mean": Tile.mean,
    **dict.fromkeys(("amax", "max"), Tile.amax),
    **dict.fromkeys(("amin", "min"), lambda x, rows: -(-x).amax(rows)),
    "argmax": lambda x, rows: x.argmax(),
    # The relu gives the norm of a zero vector the gradient 0, as in torch.
    "linalg_vector_norm": lambda x, rows: _sqrt(_relu((x * x).sum(rows))),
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
        return torch.from_numpy(np.moveaxis(array, leading, leading + self.axis) if self.axis else array)


class Lowering:
    """Adds one variant of a step to the program of the `others`, or raises `NotCompilableError`.

    Attributes:
        tensors: The real tensors that the machine code works on, such as weights.
        outputs: The step's first result, and then its metrics.
        draws: The shape and the generator of each draw of random numbers.
        optimizers: For each optimizer's port, its call and its count of steps.
        products: The multiply-adds in one pass through the largest network that the step trains.
    """

    def __init__(self, recorded: Recorder, variant: Hashable, others: Sequence["Lowering"]) -> None:
        _require(not recorded.obstacle, str(recorded.obstacle))
        self.recorded, self.products = recorded, 0
        self._batch_sizes = {len(each) for each in recorded.inputs.values() if each.ndim}
        self.program: Program = others[0].program if others else Program(max(self._batch_sizes))
        self.tensors: list[Tensor] = []
        self.draws: list[tuple[torch.Size, torch.Generator | None]] = []
        self.optimizers: dict[Hashable, tuple[Call, Array]] = {}
        self._inputs = {id(each): name for name, each in recorded.inputs.items()}
        self._codes: dict[int, Tensor | None] = {}
        self._columns: list[tuple[Tile, int]] = []
        self._gathered: dict[tuple[int, ...], Tile] = {}
        self._places: dict[int, tuple[Place, bool]] = {}
        self._layer_uses: dict[int, list[tuple[int, Tile, Tile]]] = defaultdict(list)
        self._value_uses: dict[int, list[Tile]] = defaultdict(list)
        self._all = {id(each): each for c in recorded.calls for each in tensors_in([c.arguments, c.result])}
        self._views = Counter(map(_storage, self._all.values()))

        for before, call in zip([None, *recorded.calls], recorded.calls, strict=False):
            if before and name_of(before.function) == "layer_norm":
                is_fused = name_of(call.function) == "relu" and call.result is before.result
                _require(is_fused, "the update calls `layer_norm` without `relu_` straight after it")
                continue
            try:
                self._translate(call)
            except TypeError as error:
                message = f"the update passes `{name_of(call.function)}` arguments that the engine lacks"
                raise NotCompilableError(message) from error
        first, metrics = recorded.results
        self.outputs = [self._output(name, each) for name, each in [("", first), *metrics.items()]]
        kinds = {draw for each in (self, *others) for draw in each.draws}
        _require(len(kinds) <= 1, "the update draws noise of several shapes, or from several generators")
        self.program.finish_variant(variant)

    def _translate(self, call: Call) -> None:
        name, results = name_of(call.function), tensors_in(call.result)
        first = call.arguments[0] if call.arguments else None
        if name in ("min", "max") and isinstance(call.arguments[-1], Tensor) and len(call.arguments) == 2:
            name += "imum"
        is_elementwise = name in ARITHMETIC or name in LOGIC
        is_in_place = call.function.__name__ == f"{name}_" or (is_elementwise and call.result is first)
        is_plain = not any(
            isinstance(each, np.ndarray) for each in torch.utils._pytree.tree_leaves(call.arguments)
        )
        has_known_types = all(each.dtype in (torch.float32, torch.int64, torch.bool) for each in results)
        has_order = name == "linalg_vector_norm" and len(call.arguments) - len(call.keywords) > 1
        if (
            not is_plain
            or not has_known_types
            or "out" in call.keywords
            or is_in_place > is_elementwise
            or has_order
        ):
            raise TypeError
        if is_in_place:
            is_tracked = not call.has_gradients and not (self._encode(call.result) & COLUMN).all()
            is_own = id(first) in self._codes and id(first) not in self._inputs
            is_safe = is_own and not is_tracked and self._views[_storage(call.result)] == 1
            _require(is_safe, "the update changes a stored or shared tensor in place")

        codes: Any
        if is_elementwise:
            codes = self._elementwise(call, name)
        elif name in REDUCTIONS:
            codes = call.invoke(partial(self._reduce, name, results[0]), call.arguments)
        elif name in MOVES:
            codes = self._move(call, name)
        elif name in CONSTANTS:
            is_like = name.endswith("_like")
            _require(len(tensors_in(call.arguments)) == is_like, f"the update calls `{name}` with a tensor")
            codes = self._constant(call.result) + (self._encode(call.arguments[0]) % COLUMN if is_like else 0)
        elif name in NOISE:
            codes = self._draw(call)
        elif name in ("detach", "data"):
            codes = self._encode(call.arguments[0]) | COLUMN
        elif name in ("float", "to") and call.result.dtype == torch.float32:
            codes = self._encode(call.arguments[0])
        else:
            method = getattr(self, f"lower_{name}", None)
            _require(method, f"the update calls `{name}`, which the engine lacks")
            codes = call.invoke(partial(method, call), call.arguments)  # type: ignore[arg-type]

        if call.result is not first or is_in_place:
            for result, each in zip_longest(results, tensors_in(codes)):
                if each is not None:
                    each = each.reshape(result.shape).contiguous() | (0 if call.has_gradients else COLUMN)
                self._codes[id(result)] = each

    # From tensors to codes, and between codes and tiles

    def _encode(self, tensor: Tensor) -> Tensor:
        """The codes of a tensor. One that the step has not made is read from its memory now."""
        key = id(tensor)
        if key in self._inputs and key not in self._codes:
            self._codes[key] = self._read(self._inputs[key], tensor)
        if key in self._codes:
            codes = self._codes[key]
            _require(codes is not None, "the update uses indices, or a view of a parameter after its step")
            return codes  # type: ignore[return-value]
        if not tensor.is_floating_point() or not tensor.numel():
            self.tensors.append(tensor)
            return self._constant(tensor)
        values = tile.blank(self.program, tensor.numel(), is_shared=True)
        self.program.call(kernels.spread, values.place, self._place(tensor, is_layer=False), values.width)
        self._value_uses[key].append(values)
        return self._register(values).reshape(tensor.shape)

    def _place(self, tensor: Tensor, is_layer: bool) -> Place:
        """Where a real tensor lies. Layers and other values are trained at different stages of the program."""
        is_plain = tensor.dtype == torch.float32 and tensor.is_contiguous() and not tensor._backward_hooks
        _require(is_plain, "a parameter has a gradient hook, or is not a contiguous tensor of float32")
        _require(id(tensor) not in self._codes, "the update computes the weights of a layer")
        self.tensors.append(tensor)
        place = Place(Buffer(0, tensor.detach().numpy()))
        place, was_layer = self._places.setdefault(tensor.data_ptr(), (place, is_layer))
        _require(was_layer == is_layer, "the update uses the weights of a layer outside that layer")
        return place

    def _read(self, port: Hashable, tensor: Tensor) -> Tensor:
        if not tensor.ndim:
            return self._register(tile.read(self.program, port, 1, is_shared=True))[0]
        _require(tensor.ndim <= 2, "the update has an input or noise with more than two axes")
        columns = self._register(tile.read(self.program, port, tensor[0].numel()))
        return (_row_codes(len(tensor))[:, None] + columns).reshape(tensor.shape)

    def _constant(self, tensor: Tensor) -> Tensor:
        values, indices = tensor.detach().unique(return_inverse=True)
        return self._register(tile.constant(self.program, values.tolist()))[indices]

    def _register(self, values: Tile) -> Tensor:
        """The codes [width] for a tile's features, without row codes."""
        first, detached = len(self._columns), values.detach()
        self._columns += [(each, feature) for feature in range(values.width) for each in (values, detached)]
        return torch.arange(first, len(self._columns), 2) * COLUMN

    def _gather(self, columns: tuple[int, ...]) -> Tile:
        """These columns as one tile. They are copied unless they are neighbours in a tile already."""
        if columns not in self._gathered:
            runs: list[tuple[Tile, int, int]] = []
            for source, feature in map(self._columns.__getitem__, columns):
                is_next = runs and runs[-1][0] is source and runs[-1][2] == feature
                runs.append((source, runs.pop()[1] if is_next else feature, feature + 1))
            self._gathered[columns] = tile.cat([source[start:stop] for source, start, stop in runs])
        return self._gathered[columns]

    def _apply(self, function: Callable[..., Tile], *operands: Tensor) -> Tensor:
        """Apply a function of tiles along the last axis of codes [..., width]. The other axes broadcast."""
        leading = np.broadcast_shapes(*(each.shape[:-1] for each in operands))
        rows = reduce(torch.maximum, [(each % COLUMN).amax(-1, keepdim=True) for each in operands])
        axis, columns = _batch_axis(rows), []
        for each in operands:
            own_rows, own = each % COLUMN, (each // COLUMN).expand(*leading, -1)
            columns.append(own if axis is None else own.narrow(axis, 0, 1))
            _require((own == columns[-1]).all() and ((own_rows == 0) | (own_rows == rows)).all(), MIXES_ROWS)
        groups = zip(*(each.reshape(-1, each.shape[-1]).tolist() for each in columns), strict=True)
        results = [self._register(function(*(self._gather(tuple(c)) for c in group))) for group in groups]
        return torch.stack(results).reshape(*columns[0].shape[:-1], -1) + rows

    def _apply_to_batch(self, function: Callable[..., Tile], *operands: Tensor) -> Tensor:
        """`_apply` for the kernels that work on each row of a batch, and never on what all rows share."""
        _require(
            _batch_axis(operands[0]) is not None, "the update applies a network to something but a batch"
        )
        return self._apply(function, *operands)

    def _output(self, name: str, tensor: Tensor) -> Output:
        codes = self._encode(tensor)
        axis = _batch_axis(codes)
        codes, rows = (codes, 0) if axis is None else (codes.movedim(axis, 0), codes.shape[axis])
        matrix = codes.reshape(rows or 1, -1)
        output = Output(name, (len(matrix), matrix.shape[1]), tuple(codes.shape), axis)
        self._apply(lambda values: values.write(output, rows), matrix)
        return output

    # Families of operations

    def _elementwise(self, call: Call, name: str) -> Tensor:
        arguments, shape = list(call.arguments), call.result.shape
        is_odd_power = name == "pow" and arguments[-1] not in (1, 2, 3, 4)
        if (
            (call.result.dtype == torch.bool) != (name in LOGIC)
            or is_odd_power
            or call.function is Tensor.where
        ):
            raise TypeError
        if not call.result.numel():
            return self._constant(call.result)
        operands = {}
        for position, argument in enumerate(arguments):
            if isinstance(argument, Tensor):
                operands[position] = self._encode(argument).expand(shape)
            elif is_number(argument) and name != "pow":
                operands[position] = self._number(call, position).expand(shape)
        # The last axis of a tile cannot be that of the batch.
        if not shape or any((each % COLUMN != each[..., :1] % COLUMN).any() for each in operands.values()):
            operands = {position: each[..., None] for position, each in operands.items()}

        def function(*tiles: Tile) -> Tile:
            given = dict(enumerate(arguments)) | dict(zip(operands, tiles, strict=True))
            return call.invoke((ARITHMETIC | LOGIC)[name], list(given.values()))

        narrowed = [each[..., :1] if (each == each[..., :1]).all() else each for each in operands.values()]
        return self._apply(function, *narrowed).expand(next(iter(operands.values())).shape)

    def _number(self, call: Call, position: int) -> Tensor:
        """The code for a Python number among a call's arguments, which may be another one at the next step."""
        number = tile.constant(self.program, [call.arguments[position]])
        call.numbers[position] = number.place.buffer.memory  # type: ignore[assignment]
        return self._register(number)[0]

    def _reduce(
        self, name: str, result: Tensor, values: Tensor, dim: Any = None, keepdim: bool = False
    ) -> Tensor:
        codes = self._encode(values)
        if not codes.numel():
            return self._constant(result)
        axis, axes = _batch_axis(codes), list(range(codes.ndim))
        reduced = axes if dim in (None, (), []) else [axes[each] for each in np.atleast_1d(dim)]
        rows = codes.shape[axis] if axis in reduced else 0  # type: ignore[index]
        _require(not (rows and name == "argmax"), MIXES_ROWS)
        within = [each for each in reduced if each != axis]
        others = [each for each in axes if each not in within]
        vectors = codes.permute(others + within).reshape(*(codes.shape[each] for each in others), -1)
        codes = self._apply(lambda each: REDUCTIONS[name](each, rows), vectors)
        return codes.select(others.index(axis), 0) // COLUMN * COLUMN if rows else codes  # type: ignore[arg-type]

    def _move(self, call: Call, name: str) -> Any:
        indices = tensors_in(call.arguments[1:]) if name == "getitem" else []
        is_fixed = not any(
            each is placeholder for each in indices for placeholder in self.recorded.placeholders.values()
        )
        _require(is_fixed, "the update indexes with a tensor that it has computed")
        self.tensors += indices
        count = 1 if indices else len(call.arguments)
        encoded = torch.utils._pytree.tree_map_only(Tensor, self._encode, call.arguments[:count])
        return call.invoke(call.function, encoded + call.arguments[count:])

    def _draw(self, call: Call) -> Tensor:
        noise = call.result
        is_batch = noise.ndim and len(noise) in self._batch_sizes and noise.is_contiguous()
        _require(is_batch, "the update draws noise that has no row for each transition")
        generator = call.invoke(lambda *_, generator=None, **__: generator, call.arguments)
        self.draws.append((noise.shape, generator))
        return self._read(("noise", len(self.draws) - 1), noise)

    # Single operations. `_translate` finds them by their names.

    def lower_sort(self, call: Call, values: Tensor, dim: int = -1) -> Tensor:
        return self._apply(Tile.sorted, self._encode(values).movedim(dim, -1)).movedim(-1, dim)

    def lower_layer_norm(self, call: Call, values: Tensor, shape: Sequence[int]) -> Tensor:
        """This includes the `relu_` that has to follow."""
        _require(len(shape) == 1, "the update calls `layer_norm` on several axes")
        return self._apply_to_batch(tile.norm_relu, self._encode(values))

    def lower_quantile_huber_loss(self, call: Call, *operands: Tensor) -> Tensor:
        return self._apply_to_batch(tile.quantile_huber_loss, *map(self._encode, operands))

    def lower_baddbmm(self, call: Call, bias: Tensor, values: Tensor, weight: Tensor) -> Tensor:
        """A stack of layers, or a single one."""
        inputs, outputs = weight.shape[-2:]
        weights, biases = self._place(weight, is_layer=True), self._place(bias, is_layer=True)
        _require(bias.numel() * inputs == weight.numel(), "a layer has no bias of its own for each output")

        def layer(copy: int, given: Tile) -> Tile:
            result = tile.linear(
                given, weights.after(copy * inputs * outputs), biases.after(copy * outputs), outputs
            )
            self._layer_uses[id(weight)].append((copy, given, result))
            self._layer_uses[id(bias)].append((copy, given.like(1), result))
            return result

        stack = self._encode(values).reshape(-1, *values.shape[-2:])
        return torch.stack(
            [self._apply_to_batch(partial(layer, copy), each) for copy, each in enumerate(stack)]
        )

    lower_addmm = lower_baddbmm

    def lower_adam_step(self, call: Call, loss: Tensor, *state: Any) -> None:
        parameters, means, squares, steps = state[:4]
        port, code = ("adam", id(steps)), int(self._encode(loss))
        _require(port not in self.optimizers, "an optimizer takes two steps in one update")
        _require(not code % COLUMN, MIXES_ROWS)
        self.tensors.append(steps)
        self.optimizers[port] = call, steps.numpy()
        # Python computes the factors from the last two arguments, so these may change.
        call.numbers = {position: np.empty(1) for position in (5, 6)}
        self.products = max(self.products, max(self._batch_sizes) * sum(map(Tensor.numel, parameters)))
        wanted = {result for each in parameters for _, _, result in self._layer_uses[id(each)]}
        wanted |= {values for each in parameters for values in self._value_uses[id(each)]}
        found = tile.gradients(self._gather((code // COLUMN,)), wanted)
        factors = tile.read(self.program, port, 2, is_shared=True)

        def step(index: int, first: int, size: int, gradient: Place) -> None:
            tensors, is_layer = (parameters, means, squares), bool(self._layer_uses[id(parameters[index])])
            places = (self._place(each[index], is_layer).after(first) for each in tensors)
            self.program.call(kernels.adam, *places, gradient, size, factors.place)

        parts = []
        for index, parameter in enumerate(parameters):
            if uses := self._layer_uses[id(parameter)]:
                inputs, outputs = uses[0][1].width, uses[0][2].width
                zeros = tile.blank(self.program, outputs, is_shared=True)
                for copy in range(parameter.numel() // (inputs * outputs)):
                    pairs = [
                        (given, found[result]) for c, given, result in uses if c == copy and result in found
                    ]
                    for first in range(0, inputs, INPUTS_PER_TASK):
                        features = slice(first, min(first + INPUTS_PER_TASK, inputs))
                        span = (copy * inputs + first) * outputs, (features.stop - first) * outputs
                        parts.append((index, span, features, pairs or [(uses[0][1], zeros)]))
            else:
                gradient = reduce(
                    operator.add, [found[each] for each in self._value_uses[id(parameter)] if each in found]
                )
                for number in range(parameter.numel()):
                    step(index, number, 1, gradient.at(number))
                # In torch, earlier views of the parameter now show its new value.
                self._codes |= {
                    key: None for key in self._codes if _storage(self._all[key]) == _storage(parameter)
                }
        # The largest tasks come first, so that the threads finish at nearly the same time.
        for index, span, features, pairs in sorted(parts, key=lambda part: -part[1][1]):
            with self.program.task():
                gradient = reduce(
                    operator.add, [tile.outer_sum(given[features], back) for given, back in pairs]
                )
                step(index, *span, gradient.place)
        if parts:
            self.program.wait_for_tasks()

    def lower_polyak_update(
        self, call: Call, followers: list[Tensor], leaders: list[Tensor], rate: Any
    ) -> None:
        code = self._encode(rate) if isinstance(rate, Tensor) else self._number(call, 2)
        share = self._gather((int(code) // COLUMN,))
        self.program.wait_for_tasks()
        for pair in zip(followers, leaders, strict=True):
            with self.program.task():
                places = [self._place(each, is_layer=True) for each in pair]
                self.program.call(kernels.polyak, *places, pair[0].numel(), share.place)
        self.program.wait_for_tasks()


MIXES_ROWS = "the update combines different rows of a batch, other than by a sum, a mean or an extreme"


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise NotCompilableError(reason)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _row_codes(rows: int) -> Tensor:
    """[rows] codes that no batch of another size has. The row code 0 stands for what all rows share."""
    return rows * rows + torch.arange(rows)


def _batch_axis(codes: Tensor) -> int | None:
    """The axis along which the codes run through a whole batch, or None if all rows share them."""
    rows = codes % COLUMN
    if not rows.any():
        return None
    axes = [
        axis for axis, size in enumerate(rows.shape) if (rows.movedim(axis, -1) == _row_codes(size)).all()
    ]
    _require(axes, MIXES_ROWS)
    return axes[0]
