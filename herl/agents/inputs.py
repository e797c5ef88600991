"""The features that the networks see, and their normalizer."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from herl.agents.poses import PlanarInputs, PoseInputs, Touch
from herl.core.ranges import Positive, PositiveOrInfinite, Rate, Share, require_ranges
from herl.errors import require
from herl.geometry import effector_position
from herl.structure import Body


@dataclass(frozen=True)
class InputSettings:
    """Which features the networks get, and how they are normalized. These are the config keys under `inputs`.

    Attributes:
        goal: Give the goal as it is, as its offset from the achieved goal, or both.
        achieved_goal: Whether to give the achieved goal too. None: unless the observation holds it.
        direction_scale: Also give offset / (length + this) for the offsets from the achieved goal to the
            goal and from the effector to the achieved goal. It keeps short offsets easy to tell apart.
        drop_details: Leave out the entries that hardly matter, which `task.structure` calls details.
        rotations: Give a body's goal as the remaining rotation, and its orientation as features that are
            invariant to the symmetries of its shape.
        clip: Normalized features are clipped to this bound.
        min_deviation: A lower bound on the normalizer's std. None: a millionth of the feature's mean.
        effector_direction: Whether `direction_scale` includes the offset from the effector.
        effector_gap: Also give the offset from the effector to the achieved goal, if the effector is known.
        detail_weight: Normalized details are multiplied by this. Below 1, the networks overlook them at
            first, yet can learn to use one that matters.
        min_aspect: A coordinate of a goal, an offset or a direction is normalized by at least this share of
            the std of its widest one. Then the height of a puck on a table is not blown up to noise.
        mismatch: Also give the magnitude of each entry of the offset to the goal. For binary goals, this
            marks the entries that are wrong.
        touch: With `rotations`, also give where the fingers meet the body, and use the palm's frame.
    """

    goal: Literal["absolute", "relative", "both"] = "both"
    achieved_goal: bool | None = None
    direction_scale: Positive | None = None
    drop_details: bool = False
    rotations: bool = False
    clip: PositiveOrInfinite = 5.0
    min_deviation: Positive | None = None
    effector_direction: bool = True
    effector_gap: bool = False
    detail_weight: Rate = 1.0
    min_aspect: Share = 0.0
    mismatch: bool = False
    touch: bool = False


class Inputs(nn.Module):
    """Builds features from an observation and a goal, and normalizes each by its running mean and std.

    Args:
        effector: Where the observation holds the effector. If given, subgoals get features of their own.
        details: Entries of the observation that the task can be solved without.
        body: The fields of a `Body`, if goals are its poses.
        effector_offset: As in `TaskStructure`.
        grip: The fields of a `Grip`, if a hand holds the body.
        keys: The fields of `InputSettings`.
    """

    def __init__(
        self,
        observation_size: int,
        goal_size: int,
        effector: Sequence[int],
        details: Sequence[int],
        body: Mapping[str, Any] | None,
        *,
        effector_offset: int = 0,
        grip: Mapping[str, Any] | None = None,
        **keys: Any,
    ) -> None:
        super().__init__()
        keys["achieved_goal"] = bool(keys.get("achieved_goal"))
        settings = self.settings = InputSettings(**keys)
        _check(settings, has_body=bool(body), has_grip=bool(grip))
        self.observation_size, self.goal_size = observation_size, goal_size
        self.effector, self.details, self.effector_offset = list(effector), list(details), effector_offset
        self.body, self.grip = body, grip if settings.touch else None
        touch = Touch(self.grip) if self.grip else None
        self.poses: PlanarInputs | PoseInputs | None = None
        if body and settings.rotations:
            self.poses = PlanarInputs(Body(**body)) if goal_size == 3 else PoseInputs(Body(**body), touch)
        dropped = [*details] if settings.drop_details else []
        if isinstance(self.poses, PoseInputs):
            dropped += [*self.poses.body.orientation, *self.poses.body.spin]
        self.kept = [index for index in range(observation_size) if index not in dropped]
        """The entries of the observation that are the first features."""
        # A CUDA graph cannot hold an index that is a list.
        self._kept = nn.Buffer(torch.tensor(self.kept).long(), persistent=False)
        self._effector = nn.Buffer(torch.tensor(self.effector).long(), persistent=False)
        blank = torch.zeros(observation_size), *torch.zeros(2, goal_size)
        self.state_size = sum(map(len, self._state_and_offsets(*blank)[0]))
        """The number of leading features that do not depend on the goal."""
        self.size = len(self.join(*blank))
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(self.size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.zeros(self.size, dtype=torch.float64))
        self.scale = nn.Buffer(torch.ones(self.size))
        self.shift = nn.Buffer(torch.zeros(self.size))

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to build these inputs again."""
        names = ("observation_size", "goal_size", "effector", "details", "body", "effector_offset", "grip")
        return {name: getattr(self, name) for name in names} | asdict(self.settings)

    def join(
        self, observation: Tensor, achieved: Tensor, goal: Tensor, subgoal: Tensor | None = None
    ) -> Tensor:
        """Features [..., size] before normalization. Where `subgoal` [...] is 1, the goal is a subgoal."""
        parts, offsets = self._state_and_offsets(observation, achieved, goal)
        goals = {"absolute": [goal], "relative": [*offsets], "both": [goal, *offsets]}[self.settings.goal]
        for offset in offsets:
            goals += self._direction(offset) + ([offset.abs()] if self.settings.mismatch else [])
        if self.effector:
            place, aim = achieved[..., : len(self.effector)], goal[..., : len(self.effector)]
            effector = effector_position(observation[..., self._effector], place, self.effector_offset)
            flag = torch.zeros_like(goal[..., :1]) if subgoal is None else subgoal[..., None]
            goals = [torch.cat(goals, dim=-1) * (1 - flag), (aim - effector) * flag, flag]
            gap = place - effector
            gap = self.poses.seen(gap, achieved) if isinstance(self.poses, PlanarInputs) else gap
            parts += self._direction(gap) if self.settings.effector_direction else []
            parts += [gap] if self.settings.effector_gap else []
        return torch.cat(parts + goals, dim=-1)

    def _state_and_offsets(
        self, observation: Tensor, achieved: Tensor, goal: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        parts = [observation[..., self._kept] if len(self.kept) < self.observation_size else observation]
        parts += [achieved] if self.settings.achieved_goal else []
        attitude, offsets = self.poses(observation, achieved, goal) if self.poses else ([], [goal - achieved])
        return parts + attitude, offsets

    def _direction(self, offset: Tensor) -> list[Tensor]:
        scale = self.settings.direction_scale
        return [offset / (torch.linalg.vector_norm(offset, dim=-1, keepdim=True) + scale)] if scale else []

    def forward(
        self, observation: Tensor, achieved: Tensor, goal: Tensor, subgoal: Tensor | None = None
    ) -> Tensor:
        raw = self.join(observation, achieved, goal, subgoal)
        return ((raw - self.shift) * self.scale).clamp(-self.settings.clip, self.settings.clip)

    def observe_states(self, *state: Tensor) -> None:
        """Refresh the normalizer from the arguments of `forward`."""
        self.observe(self.join(*state))

    def observe(self, raw: Tensor) -> None:
        """Merge raw features [..., size] into the normalizer's mean and variance (Chan et al. 1979)."""
        raw = raw.reshape(-1, self.size).double()
        self.count.add_(len(raw))
        share, gap = len(raw) / self.count, raw.mean(0) - self.mean
        self.variance.add_(share * (raw.var(0, correction=0) - self.variance + (1 - share) * gap**2))
        self.mean.add_(share * gap)
        self.shift.copy_(self.mean)
        deviation = self.variance.sqrt().clamp(min=self.settings.min_deviation or 1e-6 * self.mean.abs())
        if self.settings.min_aspect and self.goal_size:
            vectors = deviation[len(self.kept) : self.size - bool(self.effector)].view(-1, self.goal_size)
            vectors.clamp_(min=self.settings.min_aspect * vectors.amax(1, keepdim=True))
        details = [at for at, entry in enumerate(self.kept) if entry in self.details]
        deviation[details] /= self.settings.detail_weight
        # A feature that has always been 0 has no unit yet, and the networks have learned nothing of it.
        self.scale.copy_(deviation.reciprocal().float().nan_to_num(posinf=0))


def _check(settings: InputSettings, has_body: bool, has_grip: bool) -> None:
    require_ranges(InputSettings, vars(settings), "inputs.")
    advice = "inputs.rotations needs goals that are poses. Give task.structure a body, or set it to false."
    require(has_body or not settings.rotations, advice)
    advice = "inputs.touch needs inputs.rotations=true and a task.structure with a grip. Or set it to false."
    require((has_grip and settings.rotations) or not settings.touch, advice)
    require(not (settings.min_aspect and settings.rotations), "inputs.rotations needs inputs.min_aspect=0.")
