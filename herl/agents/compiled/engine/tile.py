"""The tensor of a compiled update, with reverse-mode differentiation.

An operation computes nothing. It records a kernel call, and how a gradient passes back through it, which is
again a matter of such operations. So the backward pass is recorded too, and replaying needs no bookkeeping.
"""

import operator
from collections.abc import Callable, Collection, Hashable, Sequence

from torch import Tensor

from herl.agents.compiled.engine import functions, kernels
from herl.agents.compiled.engine.builder import Vector
from herl.agents.compiled.engine.kernels import ROWS
from herl.agents.compiled.engine.program import FEATURE_BYTES, Argument, Place, Program
from herl.agents.compiled.engine.runner import Register

Backward = Callable[["Tile"], "Tile"]


class Tile:
    """Stands for a tensor [B, width]. Slices and reductions act on the width, and a width of 1 broadcasts."""

    def __init__(self, program: Program, width: int, place: Place | int | None = None) -> None:
        self.program, self.width = program, width
        self.place = program.allocate(width) if place is None else place
        self.parents: list[tuple[Tile, Backward]] = []

    def at(self, feature: int) -> Place | int:
        offset = feature * FEATURE_BYTES
        if isinstance(self.place, Place):
            return Place(self.place.buffer, self.place.offset + offset)
        return self.place + offset

    @property
    def stride(self) -> Argument:
        """Floats between the rows of one tile and those of the next, seen from a later stage."""
        return Register.KEPT_STRIDE if isinstance(self.place, Place) else 0

    def depends_on(self, parent: "Tile", backward: Backward) -> "Tile":
        """Note how this tile's gradient becomes a parent's. Returns this tile."""
        self.parents.append((parent, backward))
        return self

    def detach(self) -> "Tile":
        return Tile(self.program, self.width, self.place)

    def like(self, other: "Tile | float") -> "Tile":
        return other if isinstance(other, Tile) else constant(self.program, other)

    def map(self, function: Callable[..., Vector], other: "Tile | float | None" = None) -> "Tile":
        """Apply a function of one or two vectors to each element. The result has no gradient yet."""
        operands = [self] if other is None else [self, self.like(other)]
        result = Tile(self.program, max(each.width for each in operands))
        result._fill(function, operands)
        return result

    def _fill(self, function: Callable[..., Vector], operands: Sequence["Tile"]) -> None:
        if any(each.width not in (1, self.width) for each in operands):
            raise ValueError(f"The widths {[each.width for each in operands]} do not broadcast.")
        sources = [
            word for each in (operands[0], operands[-1]) for word in (each.place, ROWS * (each.width > 1))
        ]
        self.program.call(
            kernels.elementwise, self.place, self.width, *sources, function=function, operands=len(operands)
        )

    def _combine(
        self, function: Callable[..., Vector], other: "Tile | float", to_self: Backward, to_other: Backward
    ) -> "Tile":
        result = self.map(function, other)
        for parent, backward in (self, to_self), (self.like(other), to_other):
            result.depends_on(parent, backward if parent.width == result.width else _summed(backward))
        return result

    def __add__(self, other: "Tile | float") -> "Tile":
        return self._combine(operator.add, other, Tile.detach, Tile.detach)

    def __sub__(self, other: "Tile | float") -> "Tile":
        return self._combine(operator.sub, other, Tile.detach, operator.neg)

    def __mul__(self, other: "Tile | float") -> "Tile":
        return self._combine(operator.mul, other, lambda back: back * other, lambda back: back * self)

    def __truediv__(self, other: "Tile | float") -> "Tile":
        result: Tile = self._combine(
            operator.truediv, other, lambda back: back / other, lambda back: -back * result / other
        )
        return result

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Tile":
        return self.like(other) - self

    def __neg__(self) -> "Tile":
        return self * -1

    def __lt__(self, other: "Tile | float") -> "Tile":
        """1 or 0"""
        return self.map(functions.less, other)

    def __gt__(self, other: "Tile | float") -> "Tile":
        return self.like(other) < self

    def __bool__(self) -> bool:
        raise TypeError(
            "A tile's values are not known while it is recorded. Multiply by a comparison instead."
        )

    def minimum(self, other: "Tile | float") -> "Tile":
        return self._combine(
            Vector.minimum,
            other,
            lambda back: back * (1 - (self > other)),
            lambda back: back * (self > other),
        )

    def maximum(self, other: "Tile | float") -> "Tile":
        return self._combine(
            Vector.maximum,
            other,
            lambda back: back * (1 - (self < other)),
            lambda back: back * (self < other),
        )

    def clamp(self, low: "Tile | float", high: "Tile | float") -> "Tile":
        return self.maximum(low).minimum(high)

    def abs(self) -> "Tile":
        return self.maximum(-self)

    def sqrt(self) -> "Tile":
        result = self.map(Vector.sqrt)
        return result.depends_on(self, lambda back: back / (2 * result))

    def exp(self) -> "Tile":
        result = self.map(functions.exp)
        return result.depends_on(self, lambda back: back * result)

    def tanh(self) -> "Tile":
        result = self.map(functions.tanh)
        return result.depends_on(self, lambda back: back.map(functions.through_tanh, result))

    def relu(self) -> "Tile":
        result = self.map(functions.relu)
        return result.depends_on(self, lambda back: back.map(functions.through_relu, result))

    def softplus(self) -> "Tile":
        return self.map(functions.softplus).depends_on(self, lambda back: back * self.map(functions.sigmoid))

    def sum(self) -> "Tile":
        if self.width == 1:
            return self
        result = Tile(self.program, 1)
        self.program.call(kernels.sum_features, result.place, self.place, self.width)
        return result.depends_on(self, lambda back: back.expand(self.width))

    def mean(self) -> "Tile":
        return self if self.width == 1 else self.sum() * (1 / self.width)

    def expand(self, width: int) -> "Tile":
        """One feature, repeated."""
        result = Tile(self.program, width)
        result._fill(functions.identity, [self])
        return result.depends_on(self, Tile.sum)

    def first_row(self) -> "Tile":
        """The first row in every row, without a gradient."""
        result = Tile(self.program, self.width)
        self.program.call(kernels.spread, result.place, self.place, self.width, ROWS)
        return result

    def sorted(self) -> "Tile":
        """Each row in ascending order, without a gradient."""
        result = self.map(functions.identity)
        self.program.call(kernels.sort, result.place, self.width)
        return result

    def __getitem__(self, features: slice) -> "Tile":
        start, stop, _ = features.indices(self.width)

        def pad(back: Tile) -> Tile:
            zero = self.like(0)
            return cat([zero.expand(start), back, zero.expand(self.width - stop)])

        result = Tile(self.program, stop - start, self.at(start))
        return result.depends_on(self, Tile.detach if result.width == self.width else pad)

    def take(self, features: Sequence[int]) -> "Tile":
        """These features, with neighbours copied together."""
        runs: list[list[int]] = []
        for feature in (range(self.width)[each] for each in features):
            if runs and runs[-1][1] == feature:
                runs[-1][1] += 1
            else:
                runs.append([feature, feature + 1])
        return cat([self[start:stop] for start, stop in runs] or [self[:0]])

    def write(self, name: Hashable) -> None:
        """Copy the rows to the array that `Program.run` gets under this name."""
        port = self.program.port(name, self.width)
        self.program.call(kernels.write, self.place, self.width, port, Register.UPDATE, Register.TILE)


def _summed(backward: Backward) -> Backward:
    return lambda back: backward(back).sum()


def constant(program: Program, number: float) -> Tile:
    return Tile(program, 1, program.constant(number))


def read(program: Program, name: Hashable, width: int, one_row: bool = False) -> Tile:
    """The rows of the array that `Program.run` gets under this name, or its one row in every row."""
    result, tile = Tile(program, width), Register.ZERO if one_row else Register.TILE
    program.call(kernels.read, result.place, width, program.port(name, width), Register.UPDATE, tile)
    return result.first_row() if one_row else result


def spread(program: Program, tensor: Tensor) -> Tile:
    """In every row, what the tensor holds at the time of the update."""
    result = Tile(program, tensor.numel())
    program.call(kernels.spread, result.place, program.address(tensor), result.width, 1)
    return result


def cat(parts: Sequence[Tile]) -> Tile:
    if len(parts) == 1:
        return parts[0]
    result, start = Tile(parts[0].program, sum(part.width for part in parts)), 0
    for part in parts:
        features = slice(start, start := start + part.width)
        result[features]._fill(functions.identity, [part])
        result.depends_on(part, operator.itemgetter(features))
    return result


def gradients(loss: Tile, scale: float, wanted: Collection[Tile]) -> dict[Tile, Tile]:
    """The gradient of `scale` times the sum of a loss [B, 1], for those wanted tiles that it depends on."""
    leads_to_wanted: dict[Tile, bool] = {}

    def visit(tile: Tile) -> bool:
        if tile not in leads_to_wanted:
            through = [visit(parent) for parent, _ in tile.parents]
            leads_to_wanted[tile] = any(through) or tile in wanted
        return leads_to_wanted[tile]

    visit(loss)
    found = {loss: loss.like(scale)}
    # Parents were entered before their children, so in reverse each gradient is complete when it is used.
    for tile in reversed(leads_to_wanted):
        for parent, backward in tile.parents:
            if leads_to_wanted[parent]:
                gradient = backward(found[tile])
                found[parent] = found[parent] + gradient if parent in found else gradient
    return {tile: found[tile] for tile in wanted if tile in found}
