"""Whether another way to compute an update agrees with torch on the CPU, which is the definition."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from herl.core.types import Array

if TYPE_CHECKING:
    from herl.agents.value_agent import ValueAgent

TOLERANCE = 0.05
"""A share of the mean change. Rounding can reverse Adam's step for a weight whose gradient is near 0."""
Changes = Mapping[str, Array]


def rehearse(agent: "ValueAgent", update: Callable[[], tuple[Mapping[str, Tensor], Tensor]]) -> Changes:
    """The TD errors of `update` and its changes to each kind of tensor. The agent is then put back."""
    tensors = agent._modules().state_dict()
    before = {name: each.clone() for name, each in tensors.items()}
    stream, updates, metrics = agent.generator.get_state(), agent.updates, dict(agent.metrics)
    try:
        with torch.enable_grad():
            parts = defaultdict(list, {"TD errors": [update()[1].flatten()]})
        for name, each in tensors.items():
            # All layers' weights are one kind, so that no single reversed step decides.
            parts[re.sub(r"_\d+$", "", name)].append((each - before[name]).flatten())
        return {kind: torch.cat(each).cpu().numpy() for kind, each in parts.items()}
    finally:
        for name, each in tensors.items():
            each.copy_(before[name])
        agent.generator.set_state(stream)
        agent.updates, agent.metrics = updates, metrics


def require_agreement(changes: Changes, reference: Changes) -> None:
    """Raise an `ArithmeticError` unless they agree. A reference that has diverged proves nothing."""
    if all(np.isfinite(each).all() for each in reference.values()):
        for kind, wanted in reference.items():
            # The constant is about the rounding of a weight, which a tiny learning rate does not exceed.
            allowed = TOLERANCE * np.abs(wanted).sum() + 1e-7 * wanted.size
            if not np.abs(changes[kind] - wanted).sum() <= allowed:
                raise ArithmeticError(f"a trial update disagreed with torch's on the CPU, in the {kind}")
