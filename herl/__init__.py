"""Goal-conditioned reinforcement learning with hindsight replay."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from herl.agents.policy import Policy

__all__ = ["load_policy"]


def load_policy(path: str | Path) -> "Policy":
    """Load the policy of a run folder, or a `policy.pt` itself."""
    # Imported late, so that `herl.replay`, the workers and `herl --help` do without torch.
    from herl.agents import policy

    return policy.load_policy(path)
