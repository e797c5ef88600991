"""Learning algorithms. They know no buffer, environment, logger or config. `ddpg.py` is the shortest."""

from herl.agents.actor_critic import ActorCritic
from herl.agents.base import BaseAgent, TensorBatch, UpdateBatches
from herl.agents.ddpg import DDPG
from herl.agents.dqn import DQN
from herl.agents.gcbc import GCBC
from herl.agents.inputs import Inputs
from herl.agents.interface import Agent, Traits
from herl.agents.iql import IQL
from herl.agents.networks import MLP, Actions, Adam
from herl.agents.policy import Policy
from herl.agents.recurrent import Recurrent
from herl.agents.sac import SAC
from herl.agents.td3 import TD3
from herl.agents.tqc import TQC

__all__ = [
    "DDPG", "DQN", "GCBC", "IQL", "MLP", "SAC", "TD3", "TQC", "Actions", "ActorCritic", "Adam", "Agent",
    "BaseAgent", "Inputs", "Policy", "Recurrent", "TensorBatch", "Traits", "UpdateBatches",
]  # fmt: skip
