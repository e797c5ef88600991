"""From flat pixels to features: the order of the axes, the normalizer, random shifts and the convolutions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from herl.core.spec import Entry
from herl.errors import require

MakeEncoder = Callable[[int, int, int], nn.Module]
BORDER = -2.0
"""What surrounds a shifted image, in standard deviations from its mean."""


def convolutions(channels: int, height: int, width: int, features: int, is_grid: bool) -> nn.Module:
    """The default encoder. It halves an image until no side is above 9, but first reads a grid's cells."""
    layers: list[nn.Module] = [nn.Conv2d(channels, 16, 1), nn.ReLU()] if is_grid else []
    channels = 16 if is_grid else channels
    while not layers or max(height, width) > 9:
        wider = 32 if layers else 16
        layers += [nn.Conv2d(channels, wider, 3, stride=2, padding=1), nn.ReLU()]
        channels, height, width = wider, (height + 1) // 2, (width + 1) // 2
    layers += [nn.Flatten(), nn.Linear(channels * height * width, features)]
    return nn.Sequential(*layers, nn.LayerNorm(features, elementwise_affine=False))


def shifted(images: Tensor, most: int, generator: torch.Generator | None) -> Tensor:
    """Images [B, H, W, C] on a canvas [B, H + 2 most, W + 2 most, C], in the middle or each at random.

    Unlike a random crop, this loses no pixel at the edge (the "translate" of Laskin et al. 2020).
    """
    if generator is None:
        return pad(images, (0, 0, *[most] * 4), value=BORDER)
    count, height, width, _ = images.shape
    padded = pad(images, (0, 0, *[2 * most] * 4), value=BORDER)
    windows = padded.unfold(1, height + 2 * most, 1).unfold(2, width + 2 * most, 1).permute(0, 1, 2, 4, 5, 3)
    down, right = torch.randint(2 * most + 1, (2, count), generator=generator, device=images.device)
    return windows[torch.arange(count, device=images.device), down, right]


class ImageEncoder(nn.Module):
    """Reads the images of one shape.

    The two neighbouring axes with the most pixels are the height and the width. All others, such as colours
    and stacked frames, are channels. Each channel is normalized, or else its symbols become one-hot.
    """

    count: Tensor
    moments: Tensor

    def __init__(self, entry: Entry, features: int, shift: int | None, make: MakeEncoder | None) -> None:
        super().__init__()
        shape, self.symbols = entry.shape, entry.symbols
        first = max(range(len(shape) - 1), key=lambda axis: shape[axis] * shape[axis + 1])
        self.height, self.width = shape[first : first + 2]
        self.leading, self.trailing = math.prod(shape[:first]), math.prod(shape[first + 2 :])
        channels = self.leading * self.trailing
        # In a grid, a cell's place is its meaning.
        self.shift = 0 if self.symbols else min(self.height, self.width) // 32 if shift is None else shift
        size = channels * (self.symbols or 1), self.height + 2 * self.shift, self.width + 2 * self.shift
        require(
            make is None or (callable(make) and not isinstance(make, nn.Module)),
            "images.encoder must be a class or function that takes channels, height and width. "
            "In a config: {_target_: my_module.Encoder, _partial_: true}",
        )
        self.network = make(*size) if make else convolutions(*size, features, bool(self.symbols))
        self.size = _output_size(self.network, size)
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("moments", torch.tensor([[128.0], [128.0**2 + 64.0**2]]).repeat(1, channels))

    def forward(self, pixels: Tensor, shifts: torch.Generator | None = None) -> Tensor:
        """Features [..., size] of flat images [..., pixels], which are shifted if there is a generator."""
        images = self._channels_last(pixels)
        if self.symbols:
            images = (
                (images[..., None] == torch.arange(self.symbols, device=images.device)).float().flatten(3)
            )
        else:
            mean, square = self.moments
            scale = (square - mean * mean).clamp(min=16).rsqrt()
            # Whole rows at once, because a loop over three channels cannot be vectorized.
            rows = (images.flatten(2) - mean.repeat(self.width)) * scale.repeat(self.width)
            images = rows.unflatten(2, (self.width, -1))
        images = shifted(images, self.shift, shifts) if self.shift else images
        return self.network(images.permute(0, 3, 1, 2)).reshape(*pixels.shape[:-1], self.size)

    def observe(self, pixels: Tensor) -> None:
        """Merge flat images into each channel's mean and mean square."""
        rows = self._channels_last(pixels).flatten(1, 2)
        self.count += 1
        self.moments.lerp_(torch.stack([rows.mean(0).mean(0), rows.square().mean(0).mean(0)]), 1 / self.count)

    def _channels_last(self, pixels: Tensor) -> Tensor:
        """[B, H, W, C]"""
        images = pixels.reshape(-1, self.leading, self.height, self.width, self.trailing)
        return images.permute(0, 2, 3, 1, 4).flatten(3)


def _output_size(network: nn.Module, size: tuple[int, int, int]) -> int:
    require(isinstance(network, nn.Module), "images.encoder must return a torch.nn.Module.")
    with torch.no_grad():
        shape = tuple(network(torch.zeros(2, *size)).shape)
    require(
        len(shape) == 2 and shape[0] == 2,
        f"images.encoder turns images {(2, *size)} into {shape}. End it with Flatten, to give [B, features].",
    )
    return int(shape[1])
