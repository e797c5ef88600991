"""The deployable policy and its file. Needs torch and NumPy alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from herl.agents.nn.actions import Actions
from herl.agents.nn.features import Inputs
from herl.agents.nn.mlp import MLP
from herl.core.serialization import replacing
from herl.core.spec import EnvSpec
from herl.core.types import Array, State
from herl.errors import InputError, RunError, require

POLICY_FILE = "policy.pt"
FORMAT_VERSION = 1


class PolicyNetwork(nn.Module):
    """All that turns a state into an action: inputs, memory if there is any, and the actor.

    The memory reads only the inputs that do not depend on the goal, so relabelling leaves it valid.
    """

    def __init__(
        self,
        inputs: Inputs,
        actions: Actions,
        action_size: int,
        outputs: int,
        hidden: Sequence[int],
        layer_norm: bool,
        memory_size: int,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.inputs, self.actions = inputs, actions
        self.action_size, self.memory_size = action_size, memory_size
        self.arguments = {
            "action_size": action_size,
            "outputs": outputs,
            "hidden": list(hidden),
            "layer_norm": layer_norm,
            "memory_size": memory_size,
        }
        self.actor = MLP(inputs.size + memory_size, hidden, outputs, layer_norm, generator=generator)
        self.memory = nn.GRU(inputs.state_size, memory_size, batch_first=True) if memory_size else None
        for parameter in self.memory_parameters():
            nn.init.uniform_(parameter, -(memory_size**-0.5), memory_size**-0.5, generator)

    def memory_parameters(self) -> list[nn.Parameter]:
        return list(self.memory.parameters()) if self.memory else []

    def unroll(self, inputs: Tensor, memory: Tensor) -> Tensor:
        """[B, L, memory_size] the memory after each of the inputs [B, L, I], from memory [B, memory_size]."""
        assert self.memory
        return self.memory(inputs[..., : self.inputs.state_size], memory[None].contiguous())[0]

    def remember(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step: the inputs [B, I] with the new memory appended, and that memory."""
        if not self.memory:
            return inputs, memory
        memory = self.unroll(inputs[:, None], memory)[:, 0]
        return torch.cat([inputs, memory], dim=-1), memory

    def forward(
        self, observation: Tensor, achieved_goal: Tensor, desired_goal: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The deterministic actions [B, A] in [-1, 1], and the next memory."""
        inputs, memory = self.remember(self.inputs(observation, achieved_goal, desired_goal), memory)
        return self.actions(observation, self.actor(inputs)[:, : self.action_size].tanh()), memory


class Policy:
    """A trained policy: the environment's own observation in, an action within its own bounds out."""

    def __init__(self, network: PolicyNetwork, spec: EnvSpec) -> None:
        self.network, self.spec = network, spec
        self._memory: Tensor | None = None

    def reset(self) -> None:
        """Call at the start of an episode. Clears the memory, if the policy has any."""
        self._memory = None

    def __call__(self, observation: Any) -> Array:
        """Act on one observation, or on a batch of them with one leading axis."""
        return self.spec.scale(self.act(self.spec.flatten(observation)))

    @torch.no_grad()
    def act(self, state: State) -> Array:
        """Actions [..., A] in [-1, 1] for flat states [..., O]."""
        leading, device = state.observation.shape[:-1], self.network.inputs.scale.device
        count = int(np.prod(leading))
        parts = [
            torch.tensor(np.array(part, np.float32), device=device).reshape(count, part.shape[-1])
            for part in state
        ]
        if self._memory is None or not self.network.memory_size:
            self._memory = torch.zeros(count, self.network.memory_size, device=device)
        require(
            len(self._memory) == count,
            f"This policy remembers {len(self._memory)} episodes but got {count} observations. "
            "Call reset() before changing the batch size.",
        )
        action, self._memory = self.network(*parts, self._memory)
        return action.cpu().numpy().reshape(*leading, -1)

    def save(self, path: Path) -> None:
        """Write a self-contained file. An older one stays until the new one is whole."""
        if not all(each.isfinite().all() for each in self.network.parameters()):
            raise RunError("The actor has diverged to NaN. Lower agent.learning_rate.")
        content = {
            "format": "herl policy",
            "format_version": FORMAT_VERSION,
            "spec": self.spec.to_dict(),
            "inputs": self.network.inputs.arguments(),
            "actions": self.network.actions.arguments,
            "network": self.network.arguments,
            "weights": {name: value.cpu() for name, value in self.network.state_dict().items()},
        }
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save(content, file)


def load_policy(path: str | Path) -> Policy:
    """Load the policy of a run folder, or a `policy.pt` itself."""
    path = Path(path).expanduser()
    file = path / POLICY_FILE if path.is_dir() else path
    require(
        file.is_file(), f"There is no policy at {file}. Give a run folder or the {POLICY_FILE} inside it."
    )
    damaged = f"{file} is damaged or is no herl policy. Copy it again from its run, or resume that run."
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(damaged) from error
    require(isinstance(content, dict) and content.get("format") == "herl policy", damaged)
    require(
        content["format_version"] <= FORMAT_VERSION,
        f"{file} has format version {content['format_version']}, from a newer herl. Upgrade herl to load it.",
    )
    try:
        # Building a network draws its first weights, which must not shift the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            inputs = Inputs(**{"body": None} | content["inputs"])
            network = PolicyNetwork(
                inputs, Actions(**content.get("actions", {"servos": None})), **content["network"]
            )
        network.load_state_dict(content["weights"])
        return Policy(network, EnvSpec.from_dict(content["spec"]))
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(damaged) from error
