"""The values that kernels compute on, with reverse-mode differentiation.

An operation computes nothing. It adds a kernel call to the program, and notes how a gradient passes back
through it. That is again a matter of such operations, so the backward pass becomes part of the program too.
"""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

from herl.jit import functions, kernels
from herl.jit.builder import Vector
from herl.jit.kernels import ROWS
from herl.jit.program import Argument, Buffer, Place, Program
from herl.jit.runner import Register, aligned
from herl.jit.tracing import NotCompilableError

Backward = Callable[["Tile"], "Tile"]

DERIVATIVES: dict[Callable[..., Vector], list[Callable[..., "Tile"]]] = {
    operator.add: [lambda back, *_: back, lambda back, *_: back],
    operator.sub: [lambda back, *_: back, lambda back, *_: -back],
    operator.mul: [lambda back, x, y, out: back * y, lambda back, x, y, out: back * x],
    operator.truediv: [lambda back, x, y, out: back / y],
    # A product with 0 would not stop an infinite gradient, as torch's masks do.
    Vector.maximum: [lambda back, x, y, out: back.only_where(y <= x)],
    Vector.minimum: [lambda back, x, y, out: back.only_where(x <= y)],
    functions.relu: [lambda back, x, out: back.only_where(out)],
    functions.exp: [lambda back, x, out: back * out],
    functions.tanh: [lambda back, x, out: back * (1 - out * out)],
    functions.softplus: [lambda back, x, out: back * x.map(functions.sigmoid)],
}
"""For each elementwise function, the gradient of each operand. It is computed from the result's gradient
`back`, the operands and the result `out`. A step that needs any other gradient does not compile."""


def _method(function: Callable[[Vector, Vector], Vector]) -> Callable[["Tile", "Tile | float"], "Tile"]:
    return lambda left, right: left.map(function, right)


class Tile:
    """Stands for a matrix [B, width], of which a kernel sees `ROWS` rows at a time. A width of 1 broadcasts.

    A shared tile is the same in every row, like a constant or a sum over the batch. The last real row of a
    batch is repeated to fill its last tile, and such padding never counts in a sum or gets a gradient.
    """

    def __init__(self, program: Program, width: int, place: Place) -> None:
        self.program, self.width, self.place = program, width, place
        self.is_shared = place.buffer.memory is not None
        self.parents: list[tuple[Tile, Backward]] = []
        self.parts: Sequence[Tile] = ()
        """The tiles that `cat` has joined into this one."""

    def at(self, feature: int) -> Place:
        return self.place.after(feature * ROWS)

    @property
    def stride(self) -> Argument:
        """Floats between the rows of one tile and those of the next, seen from work on the whole batch."""
        return 0 if self.is_shared else Register.KEPT_STRIDE

    def filled_by(self, kernel: Callable[..., None], *arguments: Argument, **constants: Any) -> "Tile":
        """Add the kernel call that writes this tile, and return the tile."""
        self.program.call(kernel, self.place, *arguments, **constants)
        return self

    def depends_on(self, parent: "Tile", backward: Backward | None) -> "Tile":
        """Note how this tile's gradient becomes a parent's, or that it cannot. Returns this tile."""

        def summed_over_broadcasts(back: Tile) -> Tile:
            if backward is None:
                raise NotCompilableError("the update needs a gradient that the engine cannot compute")
            gradient = backward(back)
            gradient = gradient.sum() if gradient.width > parent.width else gradient
            was_spread = parent.is_shared and not gradient.is_shared
            return gradient._fold_rows(operator.add, 0) if was_spread else gradient

        self.parents.append((parent, summed_over_broadcasts))
        return self

    def detach(self) -> "Tile":
        return Tile(self.program, self.width, self.place)

    def like(self, other: "Tile | float") -> "Tile":
        return other if isinstance(other, Tile) else constant(self.program, [other])

    def map(self, function: Callable[..., Vector], *others: "Tile | float") -> "Tile":
        """Apply a function of one or two vectors to each element."""
        operands = [self, *map(self.like, others)]
        width, is_shared = max(each.width for each in operands), all(each.is_shared for each in operands)
        result = blank(self.program, width, is_shared)._fill(function, *operands)
        for operand, rule in zip_longest(operands, DERIVATIVES.get(function, [])):
            result.depends_on(operand, rule and (lambda back, rule=rule: rule(back, *operands, result)))
        # A comparison has no gradient.
        return result.detach() if function in (functions.less, functions.at_most) else result

    def _fill(self, function: Callable[..., Vector], *operands: "Tile") -> "Tile":
        left, right = ((each.place, ROWS if each.width > 1 else 0) for each in (operands[0], operands[-1]))
        constants = {"function": function, "operands": len(operands)}
        return self.filled_by(kernels.elementwise, self.width, *left, *right, **constants)

    __add__, __sub__ = _method(operator.add), _method(operator.sub)
    __mul__, __truediv__ = _method(operator.mul), _method(operator.truediv)
    # These give 1 or 0. Python derives > and >= by swapping the operands.
    __lt__, __le__ = _method(functions.less), _method(functions.at_most)
    only_where = _method(functions.only_where)

    def __rsub__(self, other: float) -> "Tile":
        return self.like(other) - self

    def __neg__(self) -> "Tile":
        return self * -1

    def sum(self, rows: int = 0) -> "Tile":
        """The sum over the features, and also over the batch if the number of its rows is given."""
        if rows:
            total, real = self.sum(), blank(self.program, 1).filled_by(kernels.real_rows, rows, Register.TILE)
            result = total.only_where(real)._fold_rows(operator.add, 0)
            return result.depends_on(total, lambda back: back.only_where(real))
        if self.width == 1:
            return self

        def repeated(back: Tile) -> Tile:
            return blank(self.program, self.width, back.is_shared)._fill(functions.identity, back)

        return self._fold_features(operator.add, 0).depends_on(self, repeated)

    def mean(self, rows: int = 0) -> "Tile":
        count = self.width * (rows or 1)
        return self.sum(rows) * (1 / count) if count > 1 else self.sum(rows)

    def amax(self, rows: int = 0) -> "Tile":
        """Like `sum`. As in torch, equal maxima share the gradient."""
        if self.width == 1 and not rows:
            return self
        result = self._fold_features(Vector.maximum, -math.inf)
        if rows:
            return result._fold_rows(Vector.maximum, -math.inf).depends_on(self, None)

        def backward(back: Tile) -> Tile:
            is_highest = result <= self
            return back * is_highest / is_highest.sum()

        return result.depends_on(self, backward)

    def argmax(self) -> "Tile":
        """The index of the highest feature. As in torch, the first of equal ones wins."""
        countdown = constant(self.program, range(self.width, 0, -1))
        return self.width - ((self.amax() <= self) * countdown).amax()

    def _fold_features(self, fold: Callable[..., Vector], start: float) -> "Tile":
        result = blank(self.program, 1, self.is_shared)
        return result.filled_by(kernels.fold_features, self.place, self.width, fold=fold, start=start)

    def _fold_rows(self, fold: Callable[..., Vector], start: float) -> "Tile":
        result = blank(self.program, self.width, is_shared=True)
        source = (self.place, self.stride, self.width, self.program.tiles)
        return result.filled_by(kernels.fold_rows, *source, fold=fold, start=start)

    def sorted(self) -> "Tile":
        """The features of each row in ascending order."""
        return self.map(functions.identity).filled_by(kernels.sort, self.width)

    def __getitem__(self, features: slice) -> "Tile":
        start, stop, _ = features.indices(self.width)
        if stop - start == self.width:
            return self

        def padded(back: Tile) -> Tile:
            before, after = (blank(self.program, size, is_shared=True) for size in (start, self.width - stop))
            return cat([each for each in (before, back, after) if each.width])

        return Tile(self.program, stop - start, self.at(start)).depends_on(self, padded)

    def write(self, port: Hashable) -> "Tile":
        """Copy the rows to the array that `Program.run` gets under this name. A shared tile has one row."""
        address = self.program.port(port, self.width)
        self.program.call(kernels.write, self.place, self.width, address, Register.STEP, Register.TILE)
        return self


def blank(program: Program, width: int, is_shared: bool = False) -> Tile:
    """A tile for a kernel's result. A shared one holds zeros until then."""
    memory = aligned((width + kernels.GRADIENT_WIDTH) * ROWS) if is_shared else None
    return Tile(program, width, Place(Buffer(width, memory)))


def constant(program: Program, features: Sequence[float]) -> Tile:
    result = blank(program, len(features), is_shared=True)
    result.place.buffer.memory[: result.width * ROWS] = np.repeat(features, ROWS)  # type: ignore[index]
    return result


def read(program: Program, port: Hashable, width: int, is_shared: bool = False) -> Tile:
    """The rows of the array that `Program.run` gets under this name. For a shared tile, it has one row."""
    result = blank(program, width, is_shared)
    return result.filled_by(kernels.read, width, program.port(port, width), Register.STEP, Register.TILE)


def cat(parts: Sequence[Tile]) -> Tile:
    if len(parts) == 1:
        return parts[0]
    result = blank(parts[0].program, sum(each.width for each in parts), all(each.is_shared for each in parts))
    result.parts = parts
    for part, features in _slices(parts):
        result[features]._fill(functions.identity, part)
        result.depends_on(part, operator.itemgetter(features))
    return result


def _slices(parts: Sequence[Tile]) -> Iterator[tuple[Tile, slice]]:
    for part, stop in zip(parts, accumulate(each.width for each in parts), strict=True):
        yield part, slice(stop - part.width, stop)


def linear(values: Tile, weight: Place, bias: Place, outputs: int) -> Tile:
    """values @ weight + bias. Of joined values, only the parts that need a gradient get one."""
    result = _product(values, weight, bias, outputs, outputs, 1)
    for part, features in _slices(values.parts or [values]):

        def backward(back: Tile, first: int = features.start, width: int = part.width) -> Tile:
            zeros = Place(Buffer(width, aligned(width)))
            return _product(back, weight.after(first * outputs), zeros, width, 1, outputs)

        result.depends_on(part, backward)
    return result


def _product(values: Tile, weight: Place, bias: Place, width: int, input_step: int, output_step: int) -> Tile:
    result = blank(values.program, width)
    for first, count, height in _blocks(width, kernels.PRODUCT_HEIGHT):
        sources = (values.place, weight.after(first * output_step), bias.after(first))
        sizes = (values.width, count, input_step, output_step)
        result[first:].filled_by(kernels.product, *sources, *sizes, height=height)
    return result


def outer_sum(left: Tile, right: Tile) -> Tile:
    """left.T @ right over the whole batch, in a `Program.task`. The result's memory holds that matrix."""
    program = left.program
    result = blank(program, -(-left.width * right.width // ROWS))
    inputs_in_registers = 6 if program.processor.registers >= 32 else 3
    for first, count, height in _blocks(left.width, inputs_in_registers):
        sources = (left.at(first), left.stride, right.place, right.stride)
        out, sizes = result.place.after(first * right.width), (count, right.width, program.tiles)
        program.call(kernels.weight_gradient, out, *sources, *sizes, height=height)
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
    common = (blank(program, 2).place, values.place, width, values.like(1 / width).place)

    def backward(back: Tile) -> Tile:
        return blank(program, width).filled_by(kernels.through_norm_relu, back.place, *common)

    return blank(program, width).filled_by(kernels.norm_relu, *common).depends_on(values, backward)


def gradients(loss: Tile, wanted: Collection[Tile]) -> dict[Tile, Tile]:
    """The gradient of a shared loss of width 1, for those of the wanted tiles that it depends on."""
    leads_to_wanted: dict[Tile, bool] = {}

    def visit(tile: Tile) -> bool:
        if tile not in leads_to_wanted:
            through = [visit(parent) for parent, _ in tile.parents]
            leads_to_wanted[tile] = any(through) or tile in wanted
        return leads_to_wanted[tile]

    visit(loss)
    found = {loss: loss.like(1)}
    # Parents were entered before their children, so in reverse each gradient is complete when it is used.
    for tile in reversed(leads_to_wanted):
        for parent, backward in tile.parents:
            if leads_to_wanted[parent]:
                gradient = backward(found[tile])
                found[parent] = found[parent] + gradient if parent in found else gradient
    return {tile: found[tile] for tile in wanted if tile in found}
