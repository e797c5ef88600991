"""Whether the same weights would be the same function in two policies."""

import json
from collections.abc import Mapping
from typing import Any

from torch import nn

from herl.agents.images import ImageInputs
from herl.agents.policy.network import PolicyNetwork
from herl.core import EnvSpec


def network_differences(here: nn.Module, there: nn.Module) -> list[str]:
    """A phrase for each setting that differs. Those of a network from outside herl are not known."""
    if not (isinstance(here, PolicyNetwork) and isinstance(there, PolicyNetwork)):
        return []
    return _differences(_settings(here), _settings(there))


def space_differences(here: EnvSpec, there: EnvSpec) -> list[str]:
    """The same for the layout of the observations and the bounds of the actions."""
    # A log has none of an environment's keys, so only the sizes of its parts can be compared.
    by_size = "none" in (here.id, there.id)
    return _differences(_spaces(here, by_size), _spaces(there, by_size))


def _settings(network: PolicyNetwork) -> dict[str, Any]:
    inputs, actions = network.inputs.arguments(), network.actions.arguments
    unused = {
        "details": not inputs["drop_details"] and inputs["detail_weight"] == 1,
        "body": not inputs["rotations"],
        "effector_direction": not (inputs["effector"] and inputs["direction_scale"]),
        "servos": not actions["relative"],
    }
    sections = {"agent": network.arguments, "inputs": inputs, "actions": actions}
    if isinstance(network.inputs, ImageInputs):
        sections["images"] = network.inputs.settings | {"encoder": bool(network.inputs.settings["encoder"])}
    used = ((name, key) for name in sections for key in sections[name] if not unused.get(key))
    return {f"{name}.{key}": sections[name][key] for name, key in used}


def _spaces(spec: EnvSpec, by_size: bool) -> dict[str, Any]:
    layout = [(entry.path, entry.indices or entry.size) for entry in spec.entries]
    return {
        "the observation's layout": (spec.observation_size, spec.goal_size) if by_size else layout,
        "the origin": [entry.origin for entry in spec.entries if entry.origin],
        "the lower bound of the actions": spec.action_low,
        "the upper bound of the actions": spec.action_high,
    }


def _differences(here: Mapping[str, Any], there: Mapping[str, Any]) -> list[str]:
    # Through JSON, a tuple equals a list.
    here, there = json.loads(json.dumps([here, there]))
    return [
        f"{key} is {json.dumps(value):.120} here and {json.dumps(there[key]):.120} there"
        for key, value in here.items()
        if there.get(key, value) != value
    ]
