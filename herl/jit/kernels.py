"""The inner loops. They work on tiles: ROWS rows of a batch, stored feature by feature as [width, ROWS].

A vector's lanes are different rows. So a layer norm or a loss never adds across lanes, any width needs no
padding, and weights are read where torch keeps them, one broadcast number at a time.
"""

from collections.abc import Callable, Iterator

from herl.jit.builder import Integer, Pointer, Variable, Vector, constant, loop, processor, select, spans
from herl.jit.functions import relu
from herl.jit.operations import ADAM_BETAS, ADAM_EPSILON

ROWS = 64
NORM_EPSILON = 1e-5
PRODUCT_HEIGHT = 6
"""Outputs that `product` keeps in registers at once."""
GRADIENT_WIDTH = 4
"""Outputs that `weight_gradient` keeps in registers at once."""


def _strips() -> Iterator[list[Integer]]:
    """Cover a tile's rows with groups of vectors, as many as leave room for six times their number."""
    lanes, vectors = processor().lanes, processor().registers // 8
    for first in loop(ROWS, lanes * vectors):
        yield [first + lanes * index for index in range(vectors)]


def _zeros(count: int) -> list[Variable[Vector]]:
    return [Variable(constant(0)) for _ in range(count)]


def product(
    out: Pointer,
    values: Pointer,
    weight: Pointer,
    bias: Pointer,
    inputs: Integer,
    outputs: Integer,
    input_step: Integer,
    output_step: Integer,
    *,
    height: int,
) -> None:
    """out[j] = bias[j] + sum over i of weight[i * input_step + j * output_step] * values[i]

    `outputs` is a multiple of `height`.
    """
    for strip in _strips():
        for first in loop(outputs, height):
            sums = [[Variable(bias.broadcast(first + j)) for _ in strip] for j in range(height)]
            columns, offsets = weight + first * output_step, [output_step * j for j in range(height)]
            sources = values + strip[0]
            for i in loop(inputs):
                source, row = sources + i * ROWS, columns + i * input_step
                vectors = [source[index * processor().lanes] for index in range(len(strip))]
                for totals, offset in zip(sums, offsets, strict=True):
                    factor = row.broadcast(offset)
                    for total, vector in zip(totals, vectors, strict=True):
                        total.value = vector.multiply_add(factor, total.value)
            results = out + first * ROWS + strip[0]
            for j, totals in enumerate(sums):
                for index, total in enumerate(totals):
                    results[j * ROWS + index * processor().lanes] = total.value


def weight_gradient(
    out: Pointer,
    values: Pointer,
    values_stride: Integer,
    gradient: Pointer,
    gradient_stride: Integer,
    inputs: Integer,
    outputs: Integer,
    tiles: Integer,
    *,
    height: int,
) -> None:
    """out[i * outputs + j] = sum over all rows of all tiles of values[i] * gradient[j]

    `inputs` is a multiple of `height`. Up to three features beyond the gradient are read and ignored.
    """
    for first_output in loop(outputs, GRADIENT_WIDTH):
        mask = (outputs - first_output).first_lanes(GRADIENT_WIDTH)
        for first_input in loop(inputs, height):
            sums = [_zeros(GRADIENT_WIDTH) for _ in range(height)]
            lefts, rights = values + first_input * ROWS, gradient + first_output * ROWS
            for tile in loop(tiles):
                left_tile, right_tile = lefts + tile * values_stride, rights + tile * gradient_stride
                for row in loop(ROWS, processor().lanes):
                    left, right = left_tile + row, right_tile + row
                    vectors = [left[i * ROWS] for i in range(height)]
                    for j in range(GRADIENT_WIDTH):
                        factor = right[j * ROWS]
                        for totals, vector in zip(sums, vectors, strict=True):
                            totals[j].value = vector.multiply_add(factor, totals[j].value)
            for i, totals in enumerate(sums):
                place = out + (first_input + i) * outputs + first_output
                place.store(_sum_lanes(*(total.value for total in totals)), mask)


def _sum_lanes(*vectors: Vector) -> Vector:
    """The sums of four vectors, as one of four lanes. Shuffles within 128 bits come first, being cheapest."""

    def fold(left: Vector, right: Vector, low: tuple[int, ...], high: tuple[int, ...]) -> Vector:
        """Add two shuffles. Within each group of four lanes, 0 to 3 name the left's, 4 to 7 the right's."""
        groups, size = range(0, left.lanes, 4), left.lanes
        lanes = [[group + at % 4 + at // 4 * size for group in groups for at in half] for half in (low, high)]
        return left.shuffle(right, lanes[0]) + left.shuffle(right, lanes[1])

    front, back = (fold(*pair, (0, 4, 1, 5), (2, 6, 3, 7)) for pair in (vectors[:2], vectors[2:]))  # type: ignore
    total = fold(front, back, (0, 1, 4, 5), (2, 3, 6, 7))
    while (lanes := total.lanes) > 4:
        total = total.shuffle(total, range(lanes // 2)) + total.shuffle(total, range(lanes // 2, lanes))
    return total


def norm_relu(out: Pointer, statistics: Pointer, values: Pointer, width: Integer, share: Pointer) -> None:
    """out = relu((values - mean) * scale). `statistics` gets the means and scales. `share` is 1 / width."""
    for strip in _strips():
        sums, squares = _zeros(len(strip)), _zeros(len(strip))
        for feature in loop(width * ROWS, ROWS):
            for row, total in zip(strip, sums, strict=True):
                total.value += (values + feature)[row]
        means = [total.value * share[0] for total in sums]
        for feature in loop(width * ROWS, ROWS):
            for row, mean, total in zip(strip, means, squares, strict=True):
                centred = (values + feature)[row] - mean
                total.value = centred.multiply_add(centred, total.value)
        scales = [1 / (total.value * share[0] + NORM_EPSILON).sqrt() for total in squares]
        for row, mean, scale in zip(strip, means, scales, strict=True):
            statistics[row], statistics[row + ROWS] = mean, scale
        for feature in loop(width * ROWS, ROWS):
            for row, mean, scale in zip(strip, means, scales, strict=True):
                (out + feature)[row] = relu(((values + feature)[row] - mean) * scale)


def through_norm_relu(
    out: Pointer, gradient: Pointer, statistics: Pointer, values: Pointer, width: Integer, share: Pointer
) -> None:
    """out = scale * (g - mean(g) - n * mean(g * n)), for normalized values n and g = gradient where n > 0."""
    for strip in _strips():
        means, scales = [statistics[row] for row in strip], [statistics[row + ROWS] for row in strip]
        sums, moments = _zeros(len(strip)), _zeros(len(strip))
        for feature in loop(width * ROWS, ROWS):
            for row, mean, total, moment in zip(strip, means, sums, moments, strict=True):
                centred = (values + feature)[row] - mean
                passed = select(centred > 0, (gradient + feature)[row], 0)
                total.value += passed
                moment.value = passed.multiply_add(centred, moment.value)
        factors = [scale * share[0] * -1 for scale in scales]
        shifts = [total.value * factor for total, factor in zip(sums, factors, strict=True)]
        terms = zip(moments, scales, factors, strict=True)
        slopes = [moment.value * scale * scale * factor for moment, scale, factor in terms]
        for feature in loop(width * ROWS, ROWS):
            for row, mean, scale, shift, slope in zip(strip, means, scales, shifts, slopes, strict=True):
                centred = (values + feature)[row] - mean
                passed = select(centred > 0, (gradient + feature)[row], 0)
                (out + feature)[row] = passed.multiply_add(scale, centred.multiply_add(slope, shift))


def elementwise(
    out: Pointer,
    width: Integer,
    left: Pointer,
    left_step: Integer,
    right: Pointer,
    right_step: Integer,
    *,
    function: Callable[..., Vector],
    operands: int,
) -> None:
    """out[j] = function(left[j], right[j]), or of `left` alone. A step of 0 broadcasts one feature."""
    for feature in loop(width):
        results = out + feature * ROWS
        sources = [left + feature * left_step, right + feature * right_step][:operands]
        for row in loop(ROWS, processor().lanes):
            results[row] = function(*(source[row] for source in sources))


def fold_features(
    out: Pointer, values: Pointer, width: Integer, *, fold: Callable[..., Vector], start: float
) -> None:
    """Combine the features of each row into one, for instance by adding them."""
    for row in loop(ROWS, processor().lanes):
        total = Variable(constant(start))
        for feature in loop(width):
            total.value = fold(total.value, values[feature * ROWS + row])
        out[row] = total.value


def fold_rows(
    out: Pointer,
    values: Pointer,
    stride: Integer,
    width: Integer,
    tiles: Integer,
    *,
    fold: Callable[..., Vector],
    start: float,
) -> None:
    """Combine each feature over all rows of all tiles, and give the result to every row of `out`."""
    lanes = processor().lanes
    for feature in loop(width * ROWS, ROWS):
        total = Variable(constant(start))
        for tile in loop(tiles):
            for row in loop(ROWS, lanes):
                total.value = fold(total.value, values[tile * stride + feature + row])
        result = total.value
        for bit in range(lanes.bit_length() - 1):
            result = fold(result, result.shuffle(result, [lane ^ 2**bit for lane in range(lanes)]))
        for row in loop(ROWS, lanes):
            out[feature + row] = result


def real_rows(out: Pointer, rows: Integer, tile: Integer) -> None:
    """1 in the rows of a batch of this size, and 0 in the padding."""
    for row in loop(ROWS, processor().lanes):
        out[row] = select((rows - tile * ROWS - row).first_lanes(processor().lanes), constant(1), 0)


def spread(out: Pointer, numbers: Pointer, width: Integer) -> None:
    """Give every row the same features."""
    for feature in loop(width):
        for row in range(0, ROWS, processor().lanes):
            (out + feature * ROWS)[row] = numbers.broadcast(feature)


def sort(values: Pointer, width: Integer) -> None:
    """Sort each row's features in place. This insertion sort never branches, so all lanes take one path."""
    for strip in _strips():
        for count in loop(width):
            carried = [Variable((values + count * ROWS)[row]) for row in strip]
            for feature in loop(count * ROWS, ROWS):
                for row, greatest in zip(strip, carried, strict=True):
                    present = (values + feature)[row]
                    (values + feature)[row] = present.minimum(greatest.value)
                    greatest.value = present.maximum(greatest.value)
            for row, greatest in zip(strip, carried, strict=True):
                (values + count * ROWS)[row] = greatest.value


def adam(
    values: Pointer, means: Pointer, squares: Pointer, gradient: Pointer, count: Integer, factors: Pointer
) -> None:
    """One step on `count` numbers. `factors` is a tile whose first row has the two bias corrections:

    learning_rate / (1 - beta1^t), and 1 / sqrt(1 - beta2^t)
    """
    step, correction = factors.broadcast(0), factors.broadcast(ROWS)
    for index, mask in spans(count):
        value, slope = (values + index).load(mask), (gradient + index).load(mask)
        mean, square = (means + index).load(mask), (squares + index).load(mask)
        mean = (slope - mean).multiply_add(1 - ADAM_BETAS[0], mean)
        square = square.multiply_add(ADAM_BETAS[1], (1 - ADAM_BETAS[1]) * slope * slope)
        # A dead unit's moments would decay into subnormal numbers, which Intel's processors are slow with.
        for place, moment in (means, mean), (squares, square):
            (place + index).store(select(abs(moment) < 1e-34, constant(0), moment), mask)
        deviation = square.sqrt().multiply_add(correction, ADAM_EPSILON)
        (values + index).store(value - step * mean / deviation, mask)


def polyak(follower: Pointer, leader: Pointer, count: Integer, share: Pointer) -> None:
    """follower += share * (leader - follower), written so that a share of 1 copies exactly."""
    kept = 1 - share.broadcast()
    for index, mask in spans(count):
        old, new = (follower + index).load(mask), (leader + index).load(mask)
        (follower + index).store((old - new).multiply_add(kept, new), mask)


def read(out: Pointer, width: Integer, port: Pointer, step: Integer, tile: Integer) -> None:
    """Transpose a part of an array [K, B, width] into a tile. The port holds the array's address and B.

    Rows beyond the array's last one repeat that.
    """
    array, rows = port.integer(0).pointer(), port.integer(1)
    # Eight rows at a time share the loop's overhead, and are stored side by side.
    for first in loop(ROWS, 8):
        indices = [(tile * ROWS + first + row).at_most(rows - 1) for row in range(8)]
        sources = [array + (step * rows + index) * width for index in indices]
        for feature in loop(width):
            results = out + feature * ROWS + first
            for row, source in enumerate(sources):
                results[row] = (source + feature).load(lanes=1)


def write(values: Pointer, width: Integer, port: Pointer, step: Integer, tile: Integer) -> None:
    """The inverse of `read`."""
    array, rows = port.integer(0).pointer(), port.integer(1)
    for row in loop((rows - tile * ROWS).at_most(ROWS)):
        target = array + (step * rows + tile * ROWS + row) * width
        for feature in loop(width):
            target[feature] = (values + feature * ROWS + row).load(lanes=1)
