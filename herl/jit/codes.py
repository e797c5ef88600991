"""Maps tensors of any shape onto tiles, which have only rows and features.

A tensor is described by a tensor of integer codes with the same shape. The high bits of a code name a column,
which is one feature of one tile, and the low bits name a row of the batch.

An operation that only moves elements, such as a slice, `cat` or `transpose`, is simply applied to the codes.
So it costs nothing, and follows torch's rules for axes. An operation that computes finds the batch's axis
from the rows, and becomes one operation on tiles for each vector along the last axis.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from herl.jit.tile import Tile, cat
from herl.jit.tracing import require_support

DETACHED = 2**40
"""The lowest bit of the column. An odd column is the even one before it, but without a gradient."""
ROW_BITS = DETACHED - 1
"""They are 0 for an element that all rows share."""
MIXES_ROWS = "the update combines different rows of a batch, other than by a sum, a mean or an extreme"


def row_codes(rows: int) -> Tensor:
    """The codes for the rows of a batch. No batch of another size has any of them."""
    return rows * rows + torch.arange(rows)


def batch_axis(codes: Tensor) -> int | None:
    """The axis along which the codes run through a whole batch, or None if all rows share them."""
    rows = codes & ROW_BITS
    axes = [at for at, size in enumerate(rows.shape) if (rows.movedim(at, -1) == row_codes(size)).all()]
    require_support(axes or not rows.any(), MIXES_ROWS)
    return axes[0] if axes else None


class Columns:
    """Numbers the features of all tiles of a step, and turns such numbers back into tiles."""

    def __init__(self) -> None:
        self._columns: list[tuple[Tile, int]] = []
        self._gathered: dict[tuple[int, ...], Tile] = {}

    def add(self, values: Tile) -> Tensor:
        """The codes [width] for the features of a tile, without rows."""
        first, detached = len(self._columns), values.detach()
        self._columns += [(each, feature) for feature in range(values.width) for each in (values, detached)]
        return torch.arange(first, len(self._columns), 2) * DETACHED

    def gather(self, codes: Tensor) -> Tile:
        """The columns of these codes as one tile. They are copied, unless they are neighbours already."""
        columns = tuple((codes.flatten() // DETACHED).tolist())
        if columns not in self._gathered:
            runs: list[tuple[Tile, int, int]] = []
            for source, feature in map(self._columns.__getitem__, columns):
                is_next = runs and runs[-1][0] is source and runs[-1][2] == feature
                runs.append((source, runs.pop()[1] if is_next else feature, feature + 1))
            self._gathered[columns] = cat([source[start:stop] for source, start, stop in runs])
        return self._gathered[columns]

    def apply(self, function: Callable[..., Tile], *operands: Tensor) -> Tensor:
        """Apply a function of tiles along the last axis of codes [..., width]. The other axes broadcast."""
        leading = np.broadcast_shapes(*(each.shape[:-1] for each in operands))
        own_rows = [each & ROW_BITS for each in operands]
        rows = reduce(torch.maximum, [each.amax(-1, keepdim=True) for each in own_rows])
        axis, vectors = batch_axis(rows), []
        for codes, own in zip(operands, own_rows, strict=True):
            columns = (codes - own).expand(*leading, -1)
            vectors.append(columns if axis is None else columns.narrow(axis, 0, 1))
            require_support((columns == vectors[-1]).all() and ((own == rows) | (own == 0)).all(), MIXES_ROWS)
        groups = zip(*(each.reshape(-1, each.shape[-1]) for each in vectors), strict=True)
        results = [self.add(function(*map(self.gather, group))) for group in groups]
        return torch.stack(results).reshape(*vectors[0].shape[:-1], -1) + rows
