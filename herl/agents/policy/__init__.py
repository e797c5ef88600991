"""The deployable policy and its file. Needs torch and NumPy alone."""

import copy
import io
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.serialization import config as torch_files

from herl.agents.nn.actions import Actions, Greedy
from herl.agents.nn.features import Inputs
from herl.agents.nn.image_inputs import ImageInputs, with_images
from herl.agents.nn.mlp import MLP
from herl.agents.policy.holding import Holding
from herl.agents.policy.waypoints import Waypoints
from herl.core.serialization import Format, replacing
from herl.core.spec import EnvSpec
from herl.core.types import Array, State
from herl.errors import InputError, RunError, require

POLICY_FILE = "policy.pt"


def _policy_from_1(content: dict[str, Any]) -> None:
    content["inputs"] = {"body": None, "effector_direction": True} | content["inputs"]
    content.setdefault("actions", {"servos": None})
    content.update({"images": {}, "past_actions": 0, "action_repeat": 1} | content)


def _policy_from_2(content: dict[str, Any]) -> None:
    content["environment"] = None


FORMAT = Format("policy", [_policy_from_1, _policy_from_2])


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
        self.arguments = {
            "action_size": action_size,
            "outputs": outputs,
            "hidden": list(hidden),
            "layer_norm": layer_norm,
            "memory_size": memory_size,
            "choices": self.choices,
        }
        self.greedy = Greedy(choices)
        self.actor = MLP(
            inputs.size + memory_size, hidden, outputs, layer_norm, None, generator, shortcut=bool(choices)
        )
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


class Policy:
    """A trained policy: the environment's own observation in, an action within its own bounds out.

    Args:
        network: A `PolicyNetwork`, or the `deployed` network of an agent from outside herl.
        hidden_size: The size of the latter's hidden state.
        past_actions: How many of its last actions the network reads after the observation, the latest first.
            The policy keeps them in its hidden state, after the network's own.
        action_repeat: It holds each action for this many calls, which its hidden state counts too.
    """

    def __init__(
        self,
        network: nn.Module,
        spec: EnvSpec,
        hidden_size: int = 0,
        past_actions: int = 0,
        action_repeat: int = 1,
    ) -> None:
        self.network, self.spec, self.past_actions = network, spec, past_actions
        self.action_repeat = action_repeat
        self._holding = Holding(action_repeat, spec.action_size, spec.goal_size)
        self._network_hidden_size = network.memory_size if isinstance(network, PolicyNetwork) else hidden_size
        self._remembered = self._network_hidden_size + past_actions * spec.action_size
        self.hidden_size = self._remembered + self._holding.size
        self.waypoints: Waypoints | None = None
        """If set, the network is sent to the next waypoint instead of to a distant goal."""
        self.environment: dict[str, Any] | None = None
        """How to build what it was trained on, as plain data. Files before format 3 do not say."""
        self.file: Path | None = None
        """Where it was loaded from. The run's config lies beside that."""
        self._hidden: Tensor | None = None

    def reset(self) -> None:
        """Call at the start of an episode. Clears the hidden state, and ends a held action."""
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
        if hidden is None or (len(hidden) != count and not self._remembered):
            hidden = torch.zeros(count, self.hidden_size, device=device)
        require(
            len(hidden) == count,
            f"This policy remembers {len(hidden)} episodes but got {count} observations. "
            "Call reset() before changing the batch size.",
        )
        output, hidden = self.step(parts, hidden)
        action = output.cpu().numpy()
        if not np.isfinite(action).all():
            raise RunError(
                "The policy gave NaN actions. Either the observation is far out of range, or learning has "
                "diverged: then lower agent.learning_rate."
            )
        self._hidden = hidden
        # On the CPU, the array would share its memory with a held action.
        return action.reshape(*leading, action.shape[-1]).copy()

    def step(self, state: Sequence[Tensor], hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, A] and the next hidden state, from the three parts of flat states [B, ...].

        This is the whole controller, which scoring, `load_policy` and the exported file all run.
        """
        observation, achieved, goal = state
        own_size, action_size = self._network_hidden_size, self.spec.action_size
        own, past = hidden[:, :own_size], hidden[:, own_size : self._remembered]
        aim = goal if self.waypoints is None else self.waypoints.to(hidden.device)(achieved, goal)
        if self.past_actions:
            observation = torch.cat([observation, past], dim=1)
        action, own = self.network(observation, achieved, aim, own)
        action, held = self._holding(action, achieved, goal, hidden[:, self._remembered :])
        if self.past_actions:
            past = torch.cat([action, past[:, :-action_size]], dim=1)
        return action, torch.cat([own, past, held], dim=1)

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
        """Write the policy's file, which holds no code. An older one stays until the new one is whole."""
        network = self.network
        diverged = any(not each.isfinite().all() for each in network.parameters())
        if diverged or any(each.isnan().any() for each in network.buffers()):
            raise RunError("The actor has diverged to NaN. Lower agent.learning_rate.")
        content: dict[str, Any] = {
            "format": "herl policy",
            "format_version": FORMAT.version,
            "spec": self.spec.to_dict(),
            "environment": self.environment,
            "past_actions": self.past_actions,
            "action_repeat": self.action_repeat,
            "weights": {name: value.cpu() for name, value in network.state_dict().items()},
        }
        if self.waypoints is not None:
            content["waypoints"] = {name: value.cpu() for name, value in self.waypoints.state_dict().items()}
        images = next((each.settings for each in network.modules() if isinstance(each, ImageInputs)), {})
        if type(network) is PolicyNetwork and not images.get("encoder"):
            content["inputs"], content["actions"] = network.inputs.arguments(), network.actions.arguments
            content["images"] = images
            content["network"] = network.arguments
        else:
            content["own_network"] = {
                "name": type(network).__name__ + " with an encoder" * bool(images.get("encoder")),
                "hidden_size": self._network_hidden_size,
            }
        with (
            torch_files.patch({"save.compute_crc32": True}),  # type: ignore[attr-defined]
            replacing(Path(path).expanduser()) as partial,
            partial.open("wb") as file,
        ):
            torch.save(content, file)


class NetworkNeededError(InputError):
    """The file holds the weights of a network that was written outside herl."""


def load_policy(path: str | os.PathLike[str], network: nn.Module | None = None) -> Policy:
    """Load the policy of a run folder, or a policy's file. `network` takes the weights of a user's own."""
    require(
        isinstance(path, str | os.PathLike),
        f"load_policy takes the path of a run folder or a {POLICY_FILE}, but got a {type(path).__name__}.",
    )
    require(isinstance(network, nn.Module | None), "load_policy's network must be a torch.nn.Module.")
    path = Path(path).expanduser()
    file = path / POLICY_FILE if path.is_dir() else path
    require(
        file.is_file(), f"There is no policy at {file}. Give a run folder or the {POLICY_FILE} inside it."
    )
    damaged = f"{file} is damaged or is no herl policy. Copy it again from its run, or resume that run."
    try:
        content = torch.load(_verified(file), map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise InputError(f"{file} may not be read. Check its permissions.") from error
    except Exception as error:
        raise InputError(damaged) from error
    require(isinstance(content, dict) and content.get("format") == "herl policy", damaged)
    FORMAT.check(content.get("format_version"), file)
    own = content.get("own_network", {})
    if own and network is None:
        raise NetworkNeededError(
            f"{file} holds the weights of a {own['name']}, which is not one of herl's networks. "
            "Build one, and pass it as herl.load_policy(path, network)."
        )
    misfit = damaged if network is None else f"The weights in {file} do not fit this network. Build it alike."
    try:
        FORMAT.migrate(content, content["format_version"])
        spec = EnvSpec.from_dict(content["spec"])
        if network is None:
            # Building a network draws its first weights, which must not shift the caller's random numbers.
            with torch.random.fork_rng(devices=[]):
                inputs = with_images(Inputs(**content["inputs"]), spec, **content["images"])
                network = PolicyNetwork(inputs, Actions(**content["actions"]), **content["network"])
        network.load_state_dict(content["weights"])
        counts = own.get("hidden_size", 0), content["past_actions"], content["action_repeat"]
        policy = Policy(network, spec, *counts)
        policy.environment = content["environment"]
        policy.waypoints = Waypoints(**content["waypoints"]) if "waypoints" in content else None
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(misfit) from error
    policy.file = file.absolute()
    return policy


def _verified(file: Path) -> io.BytesIO:
    """The archive, packed anew from members whose checksums hold.

    torch compares no checksum, and heeds flags in the archive's index that no checksum covers.
    """
    packed = io.BytesIO()
    with zipfile.ZipFile(file) as stored, zipfile.ZipFile(packed, "w") as fresh:
        for name in stored.namelist():
            fresh.writestr(zipfile.ZipInfo(name), stored.read(name))
    packed.seek(0)
    return packed
