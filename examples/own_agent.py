"""An agent with no actor and no herl base class: Q-learning that acts by trying a grid of actions.

python examples/own_agent.py
"""

from copy import deepcopy

import torch
from torch import nn

import herl
from herl.agents import Traits


def tensors(*arrays):
    return [torch.as_tensor(array, dtype=torch.float32) for array in arrays]


class Greedy(nn.Module):
    """One Q-value for each action on the grid. `inputs` turns a state and goal into normalized features."""

    def __init__(self, inputs, action_size):
        super().__init__()
        self.inputs = inputs
        self.grid = torch.cartesian_prod(*[torch.linspace(-1, 1, 3)] * action_size).reshape(-1, action_size)
        layers = [nn.Linear(inputs.size, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
        self.q = nn.Sequential(*layers, nn.Linear(64, len(self.grid)))

    def forward(self, observation, achieved, goal, hidden):
        return self.grid[self.q(self.inputs(observation, achieved, goal)).argmax(-1)], hidden


class GridQ:
    traits = Traits(stochastic=True)  # No Gaussian noise is added, but random actions still are.

    def __init__(self, inputs, action_size, learning_rate: float = 1e-3):
        self.deployed = Greedy(inputs, action_size)
        self.target = deepcopy(self.deployed.q)
        self.optimizer = torch.optim.Adam(self.deployed.q.parameters(), learning_rate)
        self.parts = {"network": self.deployed, "target": self.target, "optimizer": self.optimizer}

    @torch.no_grad()
    def act(self, state, hidden):
        return self.deployed(*tensors(*state), None)[0].numpy(), hidden

    def observe(self, batch):
        self.deployed.inputs.observe(self.deployed.inputs.join(*tensors(*batch.state)))

    def update(self, block):
        network, errors = self.deployed, []
        states = [network.inputs(*tensors(*state)) for state in (block.state, block.next_state)]
        columns = tensors(block.action, block.reward, block.discount, block.weight)
        for now, after, action, reward, discount, weight in zip(*states, *columns, strict=True):
            value = network.q(now).gather(1, torch.cdist(action, network.grid).argmin(1, keepdim=True))[:, 0]
            errors.append(value - (reward + discount * self.target(after).amax(1).clamp(max=0)).detach())
            self.optimizer.zero_grad()
            (weight * errors[-1] ** 2).mean().backward()
            self.optimizer.step()
            for follower, leader in zip(self.target.parameters(), network.q.parameters(), strict=True):
                follower.data.lerp_(leader.data, 0.05)
        return {"value/q": value}, torch.stack(errors).abs()

    def reseed(self, seed):
        """It draws no random numbers."""

    def state_dict(self):
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state):
        for name, part in self.parts.items():
            part.load_state_dict(state[name])


if __name__ == "__main__":
    print(herl.train(env="fetch_reach", agent=GridQ, stop_at_success=0.9))
