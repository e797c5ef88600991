"""Storing the pixels of flat states as bytes."""

from collections.abc import Mapping, Sequence

import numpy as np

from herl.core.spec import PARTS, EnvSpec, spans
from herl.core.types import Array, State
from herl.replay.store.columns import Columns
from herl.replay.store.ring import Ring

Pixels = Mapping[str, Sequence[slice]]
"""For each field of a `State` that has images, their places in order."""


def pixels_of(spec: EnvSpec) -> Pixels:
    places = {
        field: [span for entry, span in spans(getattr(spec, part)) if entry.is_image]
        for field, part in zip(State._fields, PARTS, strict=True)
    }
    return {field: images for field, images in places.items() if images}


def packed(columns: Columns, pixels: Pixels) -> Columns:
    """Each column [n, size] with images is cut into `name/0`, `name/1` and so on. Odd pieces are bytes."""
    result = {name: values for name, values in columns.items() if name not in pixels}
    for name in filter(pixels.__contains__, columns):
        cuts = [cut for span in pixels[name] for cut in (span.start, span.stop)]
        for index, piece in enumerate(np.split(columns[name], cuts, axis=1)):
            result[f"{name}/{index}"] = piece.astype(np.uint8 if index % 2 else np.float32)
    return result


class PixelRing(Ring):
    """Takes and gives float32, so no reader has to beware of the arithmetic of bytes."""

    def __init__(self, size: int, pixels: Pixels) -> None:
        super().__init__(size)
        self._pixels = pixels

    def append(self, columns: Columns) -> None:
        super().append(packed(columns, self._pixels))

    def take(self, name: str, ids: Array) -> Array:
        if name not in self._pixels:
            return super().take(name, ids)
        pieces = [self.take(f"{name}/{index}", ids) for index in range(2 * len(self._pixels[name]) + 1)]
        return np.concatenate(pieces, axis=-1, dtype=np.float32)
