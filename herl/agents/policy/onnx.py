"""A policy as an ONNX file that needs nothing of herl."""

import json
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from herl.agents.inputs import Inputs
from herl.agents.policy import Policy
from herl.core import PARTS, Array, Entry, EnvSpec, InputError, RunError, replacing, require_extra
from herl.core.spec import nested, spans

OPSET = 18
TOLERANCE = 1e-3
"""The greatest difference from torch that the check accepts, in actions scaled to [-1, 1]."""


def input_name(entry: Entry) -> str:
    return ".".join(map(str, entry.path)) or "observation"


def named_entries(spec: EnvSpec) -> dict[str, Entry]:
    return {input_name(entry): entry for entry in spec.entries if not entry.training_only}


class Deployed(nn.Module):
    """What `Policy.__call__` does, in torch alone: from named entries to an action."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self.step, self.spec = policy.network, policy.step, policy.spec
        self.parts, self.environment = nn.ModuleDict(policy.parts), policy.environment
        actions = [".".join(map(str, ("action", *entry.path))) for entry in self.spec.action_entries]
        self.input_names, self.output_names = list(named_entries(self.spec)), actions or ["action"]
        if policy.hidden_size:
            self.input_names.append("memory")
            self.output_names.append("next_memory")

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        spec, given = self.spec, dict(zip(self.input_names, inputs, strict=True))
        batch = inputs[0].shape[0]
        parts = [[_read(entry, given, batch) for entry in getattr(spec, part)] for part in PARTS]
        if spec.fixed_goal:
            parts[2] = [torch.tensor(spec.fixed_goal).expand(batch, -1)]
        state = [torch.cat(part, dim=1) if part else torch.zeros(batch, 0) for part in parts]
        if spec.blanked:
            state[0] = state[0].index_fill(1, torch.tensor(spec.blanked), 0)
        action, memory = self.step(state, given.get("memory", inputs[0].new_zeros(batch, 0)))
        action = _scale(spec, action * _one_if_finite(torch.cat([*state, action], dim=1)))
        actions = spec.split_actions(action) or [action.reshape(batch, *spec.action_shape)]
        return (*actions, memory)[: len(self.output_names)]


def _scale(spec: EnvSpec, action: Tensor) -> Tensor:
    """[B, D] from [B, A], as in `EnvSpec.scale`."""
    low, high = torch.tensor(spec.action_low), torch.tensor(spec.action_high)
    if spec.is_discrete:
        scores = action.split(list(spec.action_choices), dim=1)
        return low + torch.stack([each.argmax(dim=1) for each in scores], dim=1)
    return ((high + low) / 2 + action * ((high - low) / 2)).clamp(low, high)


def _one_if_finite(values: Tensor) -> Tensor:
    """[B, 1] ones. ONNX has no assertion, but a runtime refuses an index that is out of bounds."""
    faults = (~(values.abs() < torch.inf)).long().sum(dim=1)
    return torch.ones(1, 1).index_select(0, faults)


def _read(entry: Entry, given: dict[str, Tensor], batch: int) -> Tensor:
    if entry.training_only:
        return torch.zeros(batch, entry.size)
    values = given[input_name(entry)]
    values = values.reshape(values.shape[0], -1)
    if entry.is_image:
        # A symbol out of range becomes infinity, which the graph refuses.
        return values.float() / (values < entry.symbols).float() if entry.symbols else values.float()
    if entry.categories:
        owners = [index for index, count in enumerate(entry.categories) for _ in range(count)]
        ranges = zip(entry.first, entry.categories, strict=True)
        levels = [first + level for first, count in ranges for level in range(count)]
        values = (values[:, owners] == torch.tensor(levels)).float()
    if entry.origin:
        values = (values - torch.tensor(entry.origin, dtype=torch.float64)).float()
    return values if entry.indices is None else values[:, list(entry.indices)]


def export(policy: Policy, file: Path) -> str:
    """Write the file only if onnxruntime acts as the policy does. Returns a description of it."""
    require_extra("export", "Exporting", "onnx", "onnxscript", "onnxruntime")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    deployed = Deployed(policy).eval()
    names = deployed.input_names + deployed.output_names
    if len(set(names)) != len(names):
        raise InputError(f"The observation's keys clash with other names: {names}. Rename them.")
    content = _convert(deployed, _random_inputs(policy, 2, np.random.default_rng(0)))
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = _difference(policy.fresh(), session)
    if not difference <= TOLERANCE:
        raise RunError(
            f"The exported actions differ from torch's by {difference:.2g}, so nothing was written. "
            "Unless the run diverged, upgrade onnxscript and onnxruntime, or deploy with herl.load_policy."
        )
    with replacing(file) as partial:
        partial.write_bytes(content)
    ports = {"input": session.get_inputs(), "output": session.get_outputs()}
    lines = [f"{side:<7}{each.name:<16}{each.type} {each.shape}" for side in ports for each in ports[side]]
    lines.append(f"In onnxruntime, its actions differ from torch's by at most {difference:.1g}.")
    if policy.hidden_size:
        lines.append("Begin each episode with a memory of zeros, and then give it the last next_memory.")
    return "\n".join(lines)


def _convert(deployed: Deployed, example: dict[str, Array]) -> bytes:
    # The exporter warns of its own internals, about which a user can do nothing.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        inputs, batched = tuple(map(torch.from_numpy, example.values())), tuple({0: "batch"} for _ in example)
        options: dict = {"input_names": deployed.input_names, "output_names": deployed.output_names}
        options |= {"dynamic_shapes": (batched,), "opset_version": OPSET, "verbose": False}
        program = torch.onnx.export(deployed, inputs, **options)
    assert program
    for node in program.model.graph:
        # These hold stack traces, with the paths of this machine.
        node.metadata_props.clear()
        if node.name and node.name.startswith("node_index_select"):
            node.name += "_refuses_nan_or_infinity"  # The runtime's error quotes this name.
    program.model.metadata_props["herl_spec"] = json.dumps(deployed.spec.to_dict())
    program.model.metadata_props["herl_environment"] = json.dumps(deployed.environment)
    return bytes(program.model_proto.SerializeToString())


def _random_inputs(policy: Policy, batch: int, random: np.random.Generator) -> dict[str, Array]:
    """Observations like those of training, as any others would only be clipped, and a zero hidden state."""
    spec, statistics = policy.spec, _observation_statistics(policy)
    inputs: dict[str, Any] = {}
    places = dict(spans(spec.observation_entries))
    for name, entry in named_entries(spec).items():
        shape = (batch, *entry.shape)
        if entry.categories:
            levels = random.integers(entry.categories, size=(batch, len(entry.categories))) + entry.first
            inputs[name] = levels.reshape(shape)
        elif entry.is_image:
            inputs[name] = random.integers(entry.symbols or 256, size=shape, dtype=np.uint8)
        else:
            known = entry in places and entry.indices is None
            mean, deviation = statistics[:, places[entry]] if known else (0, 0.1)
            values = random.normal(mean, deviation, (batch, int(np.prod(entry.shape))))
            inputs[name] = np.reshape(values + entry.origin if entry.origin else np.float32(values), shape)
    if policy.hidden_size:
        inputs["memory"] = np.zeros((batch, policy.hidden_size), np.float32)
    return inputs


def _observation_statistics(policy: Policy) -> Array:
    """[2, O] the mean and std of the observation, as far as the policy's normalizer knows them."""
    statistics = np.tile([[0.0], [0.1]], policy.spec.observation_size)
    for inputs in (each for each in policy.network.modules() if isinstance(each, Inputs)):
        # The policy's parts may add entries after those of the observation.
        kept = [index for index in inputs.kept if index < statistics.shape[1]]
        statistics[:, kept] = torch.stack([inputs.mean, inputs.variance.sqrt()])[:, : len(kept)].numpy()
    return statistics


def _difference(policy: Policy, session: Any) -> float:
    """The greatest one over short episodes at several batch sizes, each side keeping its own hidden state."""
    random, differences, entries = np.random.default_rng(1), [], named_entries(policy.spec)
    goal_names = [input_name(entry) for entry in policy.spec.desired_entries if not entry.training_only]
    for batch in (1, 3, 64):
        policy.reset()
        remembered: dict[str, Array] = {}
        for step in range(6):
            inputs = _random_inputs(policy, batch, random) | remembered
            if step % 3 == 0:  # In between the goal stays, or no action would be held.
                goal = {name: inputs[name] for name in goal_names}
            inputs |= goal
            outputs = session.run(None, inputs)
            remembered = {"memory": outputs.pop()} if policy.hidden_size else {}
            action = np.hstack([each.reshape(batch, -1) for each in outputs])
            action = action.reshape(batch, *policy.spec.action_shape)
            observation = nested([(entry.path, inputs[name]) for name, entry in entries.items()])
            expected = policy.spec.unnest(policy(observation))
            differences.append(np.abs(policy.spec.unscale(action) - policy.spec.unscale(expected)).max())
    return float(np.max(differences))
