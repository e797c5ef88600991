"""The policy's file. It holds weights and plain values, and no code."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.serialization import config as torch_files

from herl.agents.images import ImageInputs, with_images
from herl.agents.inputs import Inputs
from herl.agents.networks import Actions
from herl.agents.policy.network import PolicyNetwork
from herl.core import EnvSpec, Format, InputError, RunError, replacing, require, user_path

POLICY_FILE = "policy.pt"


def _policy_from_1(content: dict[str, Any]) -> None:
    content["inputs"] = {"body": None, "effector_direction": True} | content["inputs"]
    content.setdefault("actions", {"servos": None})
    content.update({"images": {}, "past_actions": 0, "action_repeat": 1} | content)


def _policy_from_2(content: dict[str, Any]) -> None:
    content["environment"] = None


FORMAT = Format("policy", [_policy_from_1, _policy_from_2])


class NetworkNeededError(InputError):
    """The file holds the weights of a network that was written outside herl."""


class PolicyFile(NamedTuple):
    path: Path
    network: nn.Module
    spec: EnvSpec
    content: dict[str, Any]
    """All of its entries, in today's format."""


def write_policy_file(path: Path, network: nn.Module, hidden_size: int, entries: dict[str, Any]) -> None:
    """Write the network and the other entries. An older file stays until the new one is whole."""
    diverged = any(not each.isfinite().all() for each in network.parameters())
    if diverged or any(each.isnan().any() for each in network.buffers()):
        raise RunError("The actor has diverged to NaN. Lower agent.learning_rate.")
    content = {"format": "herl policy", "format_version": FORMAT.version, **entries}
    content["weights"] = {name: value.cpu() for name, value in network.state_dict().items()}
    images = next((each.settings for each in network.modules() if isinstance(each, ImageInputs)), {})
    if type(network) is PolicyNetwork and not images.get("encoder"):
        content["inputs"], content["actions"] = network.inputs.arguments(), network.actions.arguments
        content["images"], content["network"] = images, network.arguments
    else:
        name = type(network).__name__ + (" with an encoder" if images.get("encoder") else "")
        content["own_network"] = {"name": name, "hidden_size": hidden_size}
    with (
        torch_files.patch({"save.compute_crc32": True}),  # type: ignore[attr-defined]
        replacing(path) as partial,
        partial.open("wb") as file,
    ):
        torch.save(content, file)


def read_policy_file(path: str | os.PathLike[str], network: nn.Module | None = None) -> PolicyFile:
    """Read a policy's file, or that of a run folder. A user's own `network` receives the weights."""
    advice = f"load_policy takes the path of a run folder or a {POLICY_FILE}"
    require(isinstance(path, str | os.PathLike), f"{advice}, but got a {type(path).__name__}.")
    require(isinstance(network, nn.Module | None), "load_policy's network must be a torch.nn.Module.")
    path = user_path(path)
    file = path / POLICY_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no policy at {file}. Give a run folder or the {POLICY_FILE} inside it.")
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
                seen = EnvSpec.from_dict(content.get("network_spec", content["spec"]))
                inputs = with_images(Inputs(**content["inputs"]), seen, **content["images"])
                network = PolicyNetwork(inputs, Actions(**content["actions"]), **content["network"])
        network.load_state_dict(content["weights"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(misfit) from error
    return PolicyFile(file.absolute(), network, spec, content)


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
