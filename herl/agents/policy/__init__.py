"""The deployable policy. It needs only torch and NumPy."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from herl.agents.policy.file import write_policy_file
from herl.agents.policy.network import PolicyNetwork
from herl.core import Array, EnvSpec, InputError, RunError, State, user_path

Tensors = tuple[Tensor, Tensor, Tensor]
"""The observations, achieved goals and desired goals of flat states, [B, ...] each."""


class PolicyPart(nn.Module):
    """Something that a policy does around its network. It is scored, saved and exported with the policy."""

    size = 0
    """How many numbers it keeps in the policy's hidden state. They are zeros when an episode begins."""
    needs_its_state = False
    """Whether it acts wrongly without them. If not, a new batch size simply clears them."""

    def before(self, state: Tensors, kept: Tensor) -> Tensors:
        """The state that the network reads."""
        return state

    def after(self, action: Tensor, state: Tensors, kept: Tensor) -> tuple[Tensor, Tensor]:
        """The actions [B, A] to send for the true state, and the numbers [B, size] to keep."""
        return action, kept

    def entries(self) -> dict[str, Any]:
        """What the policy's file holds of it."""
        raise NotImplementedError


class PastActions(PolicyPart):
    """Appends the last `count` actions to the observation, the latest first, for a robot that acts late."""

    needs_its_state = True

    def __init__(self, count: int, action_size: int) -> None:
        super().__init__()
        self.count, self.size = count, count * action_size

    def before(self, state: Tensors, kept: Tensor) -> Tensors:
        return torch.cat([state[0], kept], dim=1), state[1], state[2]

    def after(self, action: Tensor, state: Tensors, kept: Tensor) -> tuple[Tensor, Tensor]:
        return action, torch.cat([action, kept[:, : -action.shape[1]]], dim=1)

    def entries(self) -> dict[str, Any]:
        return {"past_actions": self.count}


class Policy:
    """A trained policy. It takes the environment's own observation, and returns an action within its bounds.

    Args:
        network: A `PolicyNetwork`, or the `deployed` network of an agent from outside herl.
        hidden_size: The size of the hidden state of such a network from outside.
        past_actions: How many of its last actions the network reads after the observation.
    """

    def __init__(
        self, network: nn.Module, spec: EnvSpec, hidden_size: int = 0, past_actions: int = 0
    ) -> None:
        self.network, self.spec = network, spec
        self._network_hidden_size = network.memory_size if isinstance(network, PolicyNetwork) else hidden_size
        self.parts: dict[str, PolicyPart] = {}
        if past_actions:
            self.parts["past_actions"] = PastActions(past_actions, spec.action_size)
        self.environment: dict[str, Any] | None = None
        """How to build the environment that it was trained on. Files before format 3 do not say."""
        self.file: Path | None = None
        """Where it was loaded from. The run's config lies beside that."""
        self._hidden: Tensor | None = None

    @property
    def hidden_size(self) -> int:
        """The hidden state holds the network's own numbers, and then those of each part."""
        return self._network_hidden_size + sum(part.size for part in self.parts.values())

    def reset(self) -> None:
        """Call at the start of an episode. It clears the hidden state."""
        self._hidden = None

    def fresh(self) -> "Policy":
        """A policy with the same network and a cleared hidden state of its own."""
        twin = copy.copy(self)
        twin.reset()
        return twin

    def __call__(self, observation: Any) -> Any:
        """Act on one observation, or on a batch of them. A bad one raises, and leaves the hidden state."""
        return self.spec.nest(self.spec.scale(self.act(self.spec.flatten(observation, deployed=True))))

    @torch.no_grad()
    def act(self, state: State) -> Array:
        """Actions [..., A] in [-1, 1] for flat states [..., O]."""
        arrays = [np.array(part, np.float32) for part in state]
        leading, device = arrays[0].shape[:-1], next(self.network.parameters(), torch.empty(0)).device
        self._require_valid(arrays, leading)
        count, hidden = int(np.prod(leading)), self._hidden
        parts = [torch.tensor(part, device=device).reshape(count, part.shape[-1]) for part in arrays]
        if hidden is None or (len(hidden) != count and not self._needs_its_state()):
            hidden = torch.zeros(count, self.hidden_size, device=device)
        if len(hidden) != count:
            cause = f"This policy remembers {len(hidden)} episodes but got {count} observations"
            raise InputError(f"{cause}. Call reset() before changing the batch size.")
        output, hidden = self.step(parts, hidden)
        action = output.cpu().numpy()
        if not np.isfinite(action).all():
            cause = "Either the observation is far out of range, or learning has diverged"
            raise RunError(f"The policy gave NaN actions. {cause}: then lower agent.learning_rate.")
        self._hidden = hidden
        # On the CPU, the array would share its memory with the hidden state.
        return action.reshape(*leading, action.shape[-1]).copy()

    def step(self, state: Sequence[Tensor], hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, A] and the next hidden state, from the three parts of flat states [B, ...].

        This is the whole controller, which scoring, `load_policy` and the exported file all run.
        """
        parts = list(self.parts.values())
        own, *kept = hidden.split([self._network_hidden_size, *(part.size for part in parts)], dim=1)
        true = seen = state[0], state[1], state[2]
        for part, numbers in zip(parts, kept, strict=True):
            seen = part.before(seen, numbers)
        action, own = self.network(*seen, own)
        for index in reversed(range(len(parts))):
            action, kept[index] = parts[index].after(action, true, kept[index])
        return action, torch.cat([own, *kept], dim=1)

    def _needs_its_state(self) -> bool:
        return self._network_hidden_size > 0 or any(part.needs_its_state for part in self.parts.values())

    def _require_valid(self, arrays: Sequence[Array], leading: tuple[int, ...]) -> None:
        sizes = (self.spec.observation_size, self.spec.goal_size, self.spec.goal_size)
        for name, values, size in zip(State._fields, arrays, sizes, strict=True):
            if values.shape != (*leading, size):
                raise InputError(f"The state's {name} has shape {values.shape}. Expected {(*leading, size)}.")
            if not np.isfinite(values).all():
                indices = np.unique((~np.isfinite(values)).nonzero()[-1]).tolist()
                raise InputError(
                    f"The policy got NaN, infinity or None in its {name}, at indices {indices[:10]}. "
                    "It has not acted. Check the sensor, and call it again with finite numbers."
                )

    def save(self, path: str | Path) -> None:
        """Write the policy's file, which `herl.load_policy` reads."""
        entries = {"spec": self.spec.to_dict(), "environment": self.environment}
        for part in self.parts.values():
            entries |= part.entries()
        write_policy_file(user_path(path), self.network, self._network_hidden_size, entries)
