"""Small agents and blocks of random rows."""

import numpy as np
import torch

from herl.agents import Inputs, TensorBatch
from herl.core.spec import EnvSpec
from herl.core.types import Batch, State


def make_agent(kind, **settings):
    defaults = {"action_size": 2, "value_range": (-10.0, 0.0), "seed": 0, "device": "cpu", "hidden": (16, 12)}
    return kind(inputs=Inputs(4, 2, (), (), None, goal="relative"), **defaults | settings)


def discrete_actions(choices):
    """The settings of `make_agent` for an action whose numbers have these counts of choices."""
    low, high = (0,) * len(choices), tuple(count - 1 for count in choices)
    spec = EnvSpec("A-v0", 10, (), (), (), low, high, (len(choices),), "int64", action_choices=choices)
    return {"spec": spec, "action_size": sum(choices)}


def random_block(shape=(4, 8), seed=0, **fields):
    random = np.random.default_rng(seed)

    def normal(*size):
        return random.standard_normal((*shape, *size)).astype(np.float32)

    defaults = {
        "ids": np.zeros(shape[:2], int),
        "state": State(normal(4), normal(2), normal(2)),
        "action": np.tanh(normal(2)),
        "reward": -1.0 * (normal() > 0),
        "discount": 0.9 * (normal() > -1),
        "weight": random.uniform(0.5, 1, shape),
        "next_state": State(normal(4), normal(2), normal(2)),
    }
    return Batch(**defaults | fields)


def fixed_rows(reward, discount):
    inputs, action = torch.zeros(len(reward), 6), torch.zeros(len(reward), 2)
    return TensorBatch(
        inputs, action, torch.tensor(reward), torch.tensor(discount), torch.ones(len(reward)), inputs
    )


def make_constant(network, outputs):
    """Whatever the input, the network now gives these outputs."""
    weight, bias = network.layers[-1]
    with torch.no_grad():
        weight.zero_()
        bias.copy_(torch.tensor(outputs).reshape(bias.shape))
