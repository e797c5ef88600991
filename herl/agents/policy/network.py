"""The actor's network, as it is trained and deployed."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from herl.agents.images import ImageInputs
from herl.agents.inputs import Inputs
from herl.agents.networks import MLP, Actions, Greedy


class PolicyNetwork(nn.Module):
    """An actor with its features, its normalizer and, if it is recurrent, its GRU.

    The GRU reads only the features that do not depend on the goal, so relabelling leaves its state valid.
    With `choices`, as in `EnvSpec.action_choices`, the actor's outputs are scores and the policy is greedy.
    """

    def __init__(
        self,
        inputs: Inputs | ImageInputs,
        actions: Actions,
        action_size: int,
        outputs: int,
        hidden: Sequence[int],
        layer_norm: bool,
        memory_size: int,
        generator: torch.Generator | None = None,
        choices: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.inputs, self.actions = inputs, actions
        self.action_size, self.memory_size, self.choices = action_size, memory_size, list(choices)
        self.arguments = {"action_size": action_size, "outputs": outputs, "choices": self.choices}
        self.arguments |= {"hidden": list(hidden), "layer_norm": layer_norm, "memory_size": memory_size}
        self.greedy = Greedy(choices)
        size = inputs.size + memory_size
        self.actor = MLP(size, hidden, outputs, layer_norm, None, generator, shortcut=bool(choices))
        self.memory = nn.GRU(inputs.state_size, memory_size, batch_first=True) if memory_size else None
        for parameter in self.memory_parameters():
            nn.init.uniform_(parameter, -(memory_size**-0.5), memory_size**-0.5, generator)

    def memory_parameters(self) -> list[nn.Parameter]:
        return list(self.memory.parameters()) if self.memory else []

    def encoder_parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.inputs.parameters() if parameter.requires_grad]

    def unroll(self, inputs: Tensor, memory: Tensor) -> Tensor:
        """The hidden states [B, L, H] after each of the inputs [B, L, I], from the hidden state [B, H]."""
        assert self.memory
        return self.memory(inputs[..., : self.inputs.state_size], memory[None].contiguous())[0]

    def remember(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step: the inputs [B, I] with the new hidden state appended, and that state."""
        if not self.memory:
            return inputs, memory
        memory = self.unroll(inputs[:, None], memory)[:, 0]
        return torch.cat([inputs, memory], dim=-1), memory

    def forward(
        self, observation: Tensor, achieved_goal: Tensor, desired_goal: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The deterministic actions [B, A] in [-1, 1], and the next hidden state."""
        inputs, memory = self.remember(self.inputs(observation, achieved_goal, desired_goal), memory)
        outputs = self.actor(inputs)[:, : self.action_size]
        if self.choices:
            # The product keeps a NaN, which a choice alone would hide.
            return 2 * self.greedy(outputs) - 1 + 0 * outputs, memory
        return self.actions(observation, outputs.tanh()), memory
