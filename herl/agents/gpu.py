"""Checks that the GPU works. torch also reports a GPU that it has no code for, or that has no memory left."""

import re
from functools import cache

import numpy as np
import torch

from herl.agents.ddpg import DDPG
from herl.agents.images import with_images
from herl.agents.inputs import Inputs
from herl.core import Array, Batch, Entry, EnvSpec, State
from herl.jit.step import require_agreement


@cache
def gpu_fault(images: bool) -> str | None:
    """How a small agent's updates on the GPU fail or differ from the CPU's, or None if they agree."""
    reference = _trial("cpu", images)
    try:
        require_agreement(_trial("cuda", images), reference)
    except Exception as error:
        return (str(error) or repr(error)).strip().splitlines()[0]
    return None


def _trial(device: str, images: bool) -> dict[str, Array]:
    """The TD errors of two updates, and their changes to each kind of tensor.

    DDPG without shifted images draws no random numbers, which would differ between the devices.
    """
    camera = (Entry(("camera",), (16, 16, 3), is_image=True),) if images else ()
    spec = EnvSpec("trial", 1, (Entry(("state",), (8,)), *camera), (), (), (-1,), (1,), (1,))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        inputs = with_images(Inputs(8, 0, (), (), None), spec, features=16, shift=0, encoder=None)
    agent = DDPG(inputs=inputs, action_size=1, value_range=None, seed=0, device=device, compiled=False)
    random, shape = np.random.default_rng(0), (agent.policy_delay, 64)
    observations = random.uniform(0, 255, (2, *shape, spec.observation_size))
    observations[..., :8] /= 255
    state, next_state = (State(each, each[..., :0], each[..., :0]) for each in observations)
    action, reward, discount, weight = random.random((4, *shape))
    block = Batch(np.zeros(shape, int), state, action[..., None], reward, discount, weight, next_state)
    before = agent.state_dict()["tensors"]
    with torch.enable_grad():
        changes = {"the TD errors": agent.update(block)[1].cpu().numpy()}
    for name, after in agent.state_dict()["tensors"].items():
        # The weights of all layers are one kind, so that no single reversed step of Adam decides.
        kind = re.sub(r"_\d+$", "", name)
        changes[kind] = np.append(changes.get(kind, ()), after - before[name])
    return changes
