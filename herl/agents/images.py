"""The features of states that hold images, or entries which only training may read."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from herl.agents.inputs import Inputs
from herl.agents.networks import MLP
from herl.core import PARTS, Entry, EnvSpec, InputError, require, spans

ESTIMATOR_HIDDEN = (128,)
MakeEncoder = Callable[[int, int, int], nn.Module]
BORDER = -2.0
"""What surrounds a shifted image, in standard deviations from its mean."""


def convolutions(channels: int, height: int, width: int, features: int, is_grid: bool) -> nn.Module:
    """The default encoder. It halves an image until no side is above 9. A grid gets a 1x1 layer first."""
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
    """Normalizes, shifts and encodes the images of one shape.

    The two neighbouring axes with the most pixels are the height and the width. All others, such as colours
    and stacked frames, are channels. Each channel is normalized, or else its symbols become one-hot.
    """

    def __init__(self, entry: Entry, features: int, shift: int | None, make: MakeEncoder | None) -> None:
        super().__init__()
        shape, self.symbols = entry.shape, entry.symbols
        first = max(range(len(shape) - 1), key=lambda axis: shape[axis] * shape[axis + 1])
        self.height, self.width = shape[first : first + 2]
        self.leading, self.trailing = math.prod(shape[:first]), math.prod(shape[first + 2 :])
        channels = self.leading * self.trailing
        # A grid of symbols is never shifted, because that would describe another state.
        self.shift = 0 if self.symbols else min(self.height, self.width) // 32 if shift is None else shift
        size = channels * (self.symbols or 1), self.height + 2 * self.shift, self.width + 2 * self.shift
        if make is not None and (isinstance(make, nn.Module) or not callable(make)):
            cause = "images.encoder must be a class or function that takes channels, height and width"
            raise InputError(f"{cause}. In a config: {{_target_: my_module.Encoder, _partial_: true}}")
        self.network = make(*size) if make else convolutions(*size, features, bool(self.symbols))
        require(isinstance(self.network, nn.Module), "images.encoder must return a torch.nn.Module.")
        with torch.no_grad():
            output = tuple(self.network(torch.zeros(2, *size)).shape)
        if len(output) != 2 or output[0] != 2:
            advice = "End it with Flatten, to give [B, features]."
            raise InputError(f"images.encoder turns {(2, *size)} into {output}. {advice}")
        self.size = int(output[1])
        self.count = nn.Buffer(torch.zeros(()))
        self.moments = nn.Buffer(torch.tensor([[128.0], [128.0**2 + 64.0**2]]).repeat(1, channels))

    def forward(self, pixels: Tensor, shifts: torch.Generator | None = None) -> Tensor:
        """Features [..., size] of flat images [..., pixels], which are shifted if there is a generator."""
        images = self._channels_last(pixels)
        if self.symbols:
            symbols = torch.arange(self.symbols, device=images.device)
            images = (images[..., None] == symbols).float().flatten(3)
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
        self.count.add_(1)
        self.moments.lerp_(torch.stack([rows.mean(0).mean(0), rows.square().mean(0).mean(0)]), 1 / self.count)

    def _channels_last(self, pixels: Tensor) -> Tensor:
        """[B, H, W, C]"""
        images = pixels.reshape(-1, self.leading, self.height, self.width, self.trailing)
        return images.permute(0, 2, 3, 1, 4).flatten(3)


def with_images(vectors: Inputs, spec: EnvSpec, **settings: Any) -> "Inputs | ImageInputs":
    """The features that a policy for this spec needs, given those of the spec's vectors."""
    if spec.has_training_only:
        return EstimatedInputs(vectors, spec, **settings)
    return ImageInputs(vectors, spec, **settings) if spec.has_images else vectors


class ImageInputs(nn.Module):
    """Stands in for `Inputs`, and adds each image's features to the vectors'.

    Images of one shape share an encoder, so a goal is seen as the observation is. The observation's images
    come first and the goal's last, which keeps the `state_size` leading features free of the goal.
    """

    def __init__(
        self, vectors: Inputs, spec: EnvSpec, features: int, shift: int | None, encoder: MakeEncoder | None
    ) -> None:
        super().__init__()
        self.vectors, self.settings = vectors, {"features": features, "shift": shift, "encoder": encoder}
        self.images = [[each for each in spans(getattr(spec, part)) if each[0].is_image] for part in PARTS]
        kinds = {_kind(entry): entry for entry in spec.entries if entry.is_image}
        encoders = {kind: ImageEncoder(entry, features, shift, encoder) for kind, entry in kinds.items()}
        self.encoders = nn.ModuleDict(encoders)
        sizes = [sum(self._encoder(entry).size for entry, _ in part) for part in self.images]
        self.state_size = sizes[0] + (sizes[1] if vectors.settings.achieved_goal else 0) + vectors.state_size
        self.size = self.state_size + vectors.size - vectors.state_size + sizes[2]

    def arguments(self) -> dict[str, Any]:
        return self.vectors.arguments()

    def forward(
        self,
        observation: Tensor,
        achieved: Tensor,
        goal: Tensor,
        subgoal: Tensor | None = None,
        shifts: torch.Generator | None = None,
    ) -> Tensor:
        """[..., size]. With the generator `shifts`, each image is shifted at random."""
        features = self.encode(0, observation, shifts)
        features += self.encode(1, achieved, shifts) if self.vectors.settings.achieved_goal else []
        features += [self.vectors(*self.strip(observation, achieved, goal), subgoal)]
        return torch.cat(features + self.encode(2, goal, shifts), dim=-1)

    def encode(self, part: int, values: Tensor, shifts: torch.Generator | None) -> list[Tensor]:
        """The features of each image in the observation (0), the achieved goal (1) or the goal (2)."""
        return [self._encoder(entry)(values[..., span], shifts) for entry, span in self.images[part]]

    def strip(self, *state: Tensor) -> list[Tensor]:
        """The parts of a state without their images."""
        stripped = []
        for values, images in zip(state, self.images, strict=False):
            cuts = [0, *(cut for _, span in images for cut in (span.start, span.stop)), None]
            pieces = [values[..., start:stop] for start, stop in zip(cuts[::2], cuts[1::2], strict=True)]
            stripped.append(torch.cat(pieces, dim=-1))
        return stripped

    def observe_states(self, *state: Tensor) -> None:
        if self.vectors.size:
            self.vectors.observe_states(*self.strip(*state), *state[3:])
        for values, images in zip(state, self.images, strict=False):
            for entry, span in images:
                self._encoder(entry).observe(values[..., span])

    def _encoder(self, entry: Entry) -> Any:
        return self.encoders[_kind(entry)]


class EstimatedInputs(ImageInputs):
    """The features of a policy that may not read the training-only entries, and estimates them instead.

    So it has the same features as an agent that reads them, such as the direction to the goal, and those of
    the images as well.
    """

    def __init__(self, vectors: Inputs, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(vectors, spec, **settings)
        spec = spec.without_images()
        # Any past actions follow the observation's entries.
        past = [False] * (vectors.observation_size - spec.observation_size)
        marks = [*_marks(spec.observation_entries), *past, *_marks(spec.achieved_entries)]
        is_hidden = torch.tensor(marks, dtype=torch.bool)
        self.given = nn.Buffer(torch.where(~is_hidden)[0], persistent=False)
        self.hidden = nn.Buffer(torch.where(is_hidden)[0], persistent=False)
        self.order = nn.Buffer(torch.cat([self.given, self.hidden]).argsort(), persistent=False)
        self.normalizer = Inputs(len(marks), 0, (), (), None, min_deviation=vectors.settings.min_deviation)
        """Normalizes the observation's vectors followed by the achieved goal. Estimates are in its units."""
        inputs = self.size - vectors.size + len(self.given)
        self.estimator = MLP(inputs, ESTIMATOR_HIDDEN, len(self.hidden), layer_norm=True, shortcut=True)

    def forward(self, observation: Tensor, achieved: Tensor, goal: Tensor, *_: Any, **__: Any) -> Tensor:
        return self.for_goals(*self.perceive(observation, None), goal)

    def perceive(self, observation: Tensor, shifts: torch.Generator | None) -> tuple[list[Tensor], Tensor]:
        """The images' features, and the partly estimated vectors with the achieved goal [B, V + G]."""
        features, given = self.encode(0, observation, shifts), self.strip(observation)[0][:, self.given]
        shift, scale, clip = self.normalizer.shift, self.normalizer.scale, self.normalizer.settings.clip
        normalized = ((given - shift[self.given]) * scale[self.given]).clamp(-clip, clip)
        estimates = self.estimator(torch.cat([*features, normalized], dim=1))
        estimates = estimates / scale.where(scale > 0, torch.inf)[self.hidden] + shift[self.hidden]
        return features, torch.cat([given, estimates], dim=1)[:, self.order]

    def for_goals(self, features: Sequence[Tensor], estimated: Tensor, goal: Tensor) -> Tensor:
        """[B, size] from the results of `perceive`."""
        size = self.vectors.observation_size
        return torch.cat([*features, self.vectors(estimated[:, :size], estimated[:, size:], goal)], dim=1)

    def errors(self, estimated: Tensor, observation: Tensor, achieved: Tensor) -> Tensor:
        """[B, V + G] how far the estimates are from the true entries, in standard deviations."""
        return (estimated - torch.cat(self.strip(observation, achieved), dim=1)) * self.normalizer.scale

    def observe_states(self, *state: Tensor) -> None:
        super().observe_states(*state)
        self.normalizer.observe(torch.cat(self.strip(*state[:2]), dim=-1))


def _kind(entry: Entry) -> str:
    return "x".join(map(str, (*entry.shape, entry.symbols)))


def _marks(entries: Sequence[Entry]) -> list[bool]:
    return [entry.training_only for entry in entries for _ in range(entry.size)]
