"""The features of states that hold images, or entries which only training may read."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from herl.agents.nn.encoder import ImageEncoder, MakeEncoder
from herl.agents.nn.features import Inputs
from herl.agents.nn.mlp import MLP
from herl.core.spec import PARTS, Entry, EnvSpec, spans

ESTIMATOR_HIDDEN = (128,)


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
        self.encoders = nn.ModuleDict(
            {kind: ImageEncoder(entry, features, shift, encoder) for kind, entry in kinds.items()}
        )
        sizes = [sum(self._encoder(entry).size for entry, _ in part) for part in self.images]
        self.state_size = sizes[0] + sizes[1] * vectors.achieved_goal + vectors.state_size
        self.size = self.state_size + vectors.size - vectors.state_size + sizes[2]

    def arguments(self) -> dict[str, Any]:
        return self.vectors.arguments()

    def forward(
        self,
        observation: Tensor,
        achieved: Tensor,
        goal: Tensor,
        relay: Tensor | None = None,
        shifts: torch.Generator | None = None,
    ) -> Tensor:
        """[..., size]. With the generator `shifts`, each image is shifted at random."""
        features = self.encode(0, observation, shifts)
        features += self.encode(1, achieved, shifts) if self.vectors.achieved_goal else []
        features += [self.vectors(*self.strip(observation, achieved, goal), relay)]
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
    """A student's features. Estimates take the places of the training-only entries, which it never reads.

    So the student has its teacher's features, such as the direction to the goal, and those of the images.
    """

    given: Tensor
    hidden: Tensor
    order: Tensor

    def __init__(self, vectors: Inputs, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(vectors, spec, **settings)
        spec = spec.without_images()
        # Any past actions follow the observation's entries.
        past = [False] * (vectors.observation_size - spec.observation_size)
        marks = [*_marks(spec.observation_entries), *past, *_marks(spec.achieved_entries)]
        given, hidden = ([at for at, mark in enumerate(marks) if mark == each] for each in (False, True))
        tables = {
            "given": given,
            "hidden": hidden,
            "order": [(given + hidden).index(at) for at in range(len(marks))],
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.long), persistent=False)
        self.normalizer = Inputs(len(marks), 0, (), (), None, min_deviation=vectors.min_deviation)
        """Of the vectors and the achieved goal in a row. Estimates are made in its units."""
        inputs = self.size - vectors.size + len(given)
        self.estimator = MLP(inputs, ESTIMATOR_HIDDEN, len(hidden), layer_norm=True, shortcut=True)

    def forward(
        self,
        observation: Tensor,
        achieved: Tensor,
        goal: Tensor,
        relay: Tensor | None = None,
        shifts: torch.Generator | None = None,
    ) -> Tensor:
        return self.for_goals(*self.perceive(observation, shifts), goal)

    def perceive(self, observation: Tensor, shifts: torch.Generator | None) -> tuple[list[Tensor], Tensor]:
        """The images' features, and the partly estimated vectors with the achieved goal [B, V + G]."""
        features, given = self.encode(0, observation, shifts), self.strip(observation)[0][:, self.given]
        shift, scale, clip = self.normalizer.shift, self.normalizer.scale, self.normalizer.clip
        normalized = ((given - shift[self.given]) * scale[self.given]).clamp(-clip, clip)
        estimates = self.estimator(torch.cat([*features, normalized], dim=1))
        estimates = estimates / scale.where(scale > 0, torch.inf)[self.hidden] + shift[self.hidden]
        return features, torch.cat([given, estimates], dim=1)[:, self.order]

    def for_goals(self, features: Sequence[Tensor], estimated: Tensor, goal: Tensor) -> Tensor:
        """[B, size] from the results of `perceive`."""
        size = self.vectors.observation_size
        return torch.cat([*features, self.vectors(estimated[:, :size], estimated[:, size:], goal)], dim=1)

    def errors(self, estimated: Tensor, observation: Tensor, achieved: Tensor) -> Tensor:
        """[B, V + G] in standard deviations."""
        return (estimated - torch.cat(self.strip(observation, achieved), dim=1)) * self.normalizer.scale

    def observe_states(self, *state: Tensor) -> None:
        super().observe_states(*state)
        self.normalizer.observe(torch.cat(self.strip(*state[:2]), dim=-1))


def _kind(entry: Entry) -> str:
    return "x".join(map(str, (*entry.shape, entry.symbols)))


def _marks(entries: Sequence[Entry]) -> list[bool]:
    return [entry.training_only for entry in entries for _ in range(entry.size)]
