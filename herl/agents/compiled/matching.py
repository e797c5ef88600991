"""Whether a twin would compute just what an agent's own torch code does. Asked before every block."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from herl.agents.compiled.algorithms import CompiledDDPG, CompiledSAC, CompiledTD3, CompiledTQC
from herl.agents.compiled.dqn import CompiledDQN
from herl.agents.compiled.offline import CompiledGCBC, CompiledIQL
from herl.agents.compiled.value_agent import CompiledValueAgent
from herl.agents.ddpg import DDPG
from herl.agents.dqn import DQN
from herl.agents.gcbc import GCBC
from herl.agents.iql import IQL
from herl.agents.nn.adam import Adam
from herl.agents.nn.features import Inputs
from herl.agents.nn.mlp import MLP
from herl.agents.sac import SAC
from herl.agents.td3 import TD3
from herl.agents.tqc import TQC
from herl.agents.value_agent import ValueAgent
from herl.core.types import Batch

TWINS: dict[type, type[CompiledValueAgent]] = {
    DDPG: CompiledDDPG,
    TD3: CompiledTD3,
    SAC: CompiledSAC,
    TQC: CompiledTQC,
    DQN: CompiledDQN,
    GCBC: CompiledGCBC,
    IQL: CompiledIQL,
}
FREE_TO_OVERRIDE = frozenset(
    {"update", "averaging_rate", "act", "explore", "command", "choice", "observe", "reseed"}
    | {"state_dict", "load_state_dict", "_modules", "rows_per_draw"}
)
"""Methods that a twin does not replace. Any other, also one added later, counts as replaced."""


def twin_class(agent: ValueAgent) -> type[CompiledValueAgent] | None:
    base = next((each for each in type(agent).__mro__ if each in TWINS), None)
    if base is None or not _is_unchanged(agent, base) or agent.traits.hidden_size:
        return None
    networks, optimizers = _networks(agent), _optimizers(agent)
    plain = all(_is_unchanged(each, MLP) for each in networks) and all(
        _is_unchanged(each, Adam) for each in optimizers
    )
    hooked = any(each._backward_hooks for optimizer in optimizers for each in optimizer.trained)
    return TWINS[base] if plain and not hooked else None


def has_plain_features(agent: ValueAgent) -> bool:
    return _is_unchanged(agent.inputs, Inputs) and not agent.inputs.poses


def has_plain_tensors(agent: ValueAgent) -> bool:
    """Whether kernels can work on the tensors in place, and each optimizer trains its whole network."""
    trainees = zip(_networks(agent)[::2], _optimizers(agent), strict=False)
    return all(
        list(map(id, optimizer.trained)) == [id(each) for each in network.parameters() if each.requires_grad]
        and len(optimizer.trained) == 2 * len(network.layers)
        for network, optimizer in trainees
    ) and all(
        each.is_cpu and each.dtype == torch.float32 and each.is_contiguous() for each in _tensors(agent)
    )


def batch_sizes(batches: Mapping[str, Batch]) -> dict[str, int] | None:
    """B for each block, if all are [K, B] and only the demonstrations have a B of their own."""
    shapes = {name: batch.reward.shape for name, batch in batches.items()}
    main = shapes["main"]
    fitting = all(
        len(shape) == 2
        and 0 not in shape
        and (shape[0] == main[0] if name == "demonstrations" else shape == main)
        for name, shape in shapes.items()
    )
    return {name: shape[1] for name, shape in shapes.items()} if fitting else None


def fingerprint(agent: ValueAgent) -> list[Hashable]:
    """All that a recording has built in: the settings, and where the tensors lie."""
    values = [getattr(agent, name) for name in _settings(type(agent))]
    values += [getattr(agent.inputs, name, None) for name in _INPUT_SETTINGS]
    values += [network.layer_norm for network in _networks(agent)]
    return [repr(values), *map(Tensor.data_ptr, _tensors(agent))]


_INPUT_SETTINGS = (
    "kept",
    "effector",
    "goal",
    "achieved_goal",
    "direction_scale",
    "effector_direction",
    "effector_gap",
    "effector_offset",
    "mismatch",
    "clip",
)


@cache
def _settings(kind: Any) -> list[str]:
    base = next(each for each in kind.__mro__ if each in TWINS)
    return [name for name in base.__dataclass_fields__ if name not in ("inputs", "actions", "spec")]


def _networks(agent: Any) -> list[MLP]:
    """Each trained network, in the order of the optimizers, and after it any that follows it."""
    if isinstance(agent, DQN):
        return [agent.network, agent.target_network, agent.deployed.actor]
    critics = [] if isinstance(agent, GCBC) else [agent.critic, agent.target_critic]
    state_value = [agent.state_value] if isinstance(agent, IQL) else []
    return [agent.actor, agent.deployed.actor, *critics, *state_value]


def _optimizers(agent: Any) -> list[Adam]:
    if isinstance(agent, DQN | GCBC):
        return [agent.optimizer]
    if isinstance(agent, IQL):
        return [agent.actor_optimizer, agent.critic_optimizer, agent.value_optimizer]
    temperature = [agent.temperature_optimizer] if isinstance(agent, SAC) else []
    return [agent.actor_optimizer, agent.critic_optimizer, *temperature]


def _tensors(agent: ValueAgent) -> Iterator[Tensor]:
    assert isinstance(agent.inputs, Inputs)
    yield from (agent.inputs.shift, agent.inputs.scale)
    for network in _networks(agent):
        for layer in network.layers:
            yield from layer
    for optimizer in _optimizers(agent):
        yield from (*optimizer.trained, *optimizer.means, *optimizer.squares)


def _is_unchanged(instance: object, base: type) -> bool:
    """Whether no subclass, patch or hook has changed a method of `base` that a twin replaces."""
    if not isinstance(instance, base):
        return False
    if isinstance(instance, nn.Module) and (
        instance._forward_hooks or instance._forward_pre_hooks or instance._backward_hooks
    ):
        return False
    kind, own = type(instance), vars(instance)
    for name, module in _replaced(base).items():
        # A patch on the class itself shows in the module that its code was written in.
        if name in own or getattr(getattr(kind, name), "__globals__", {}).get("__name__") != module:
            return False
    return True


@cache
def _replaced(base: type) -> dict[str, str]:
    """The names of the methods that a twin replaces, and the module that defines each."""
    return {
        name: owner.__module__
        for owner in reversed(base.__mro__)
        if owner.__module__.startswith("herl.")
        for name, value in vars(owner).items()
        if callable(value) and not name.startswith("__") and name not in FREE_TO_OVERRIDE
    }
