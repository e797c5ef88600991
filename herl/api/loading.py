"""Loading a policy from its file, with the parts that extensions added to it."""

import os

from torch import nn

from herl.agents import Policy
from herl.agents.policy.file import read_policy_file
from herl.extensions import held_actions, tool, waypoints


def load_policy(path: str | os.PathLike[str], network: nn.Module | None = None) -> Policy:
    """Load the policy of a run folder, or a policy's file. A user's own `network` receives the weights."""
    file, network, spec, content = read_policy_file(path, network)
    hidden_size = content.get("own_network", {}).get("hidden_size", 0)
    policy = Policy(network, spec, hidden_size, content.get("past_actions", 0))
    policy.environment, policy.file = content["environment"], file
    for extension in (held_actions, waypoints, tool):
        extension.restore(policy, content)
    return policy
