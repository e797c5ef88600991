"""Learning algorithms. They know no buffer, environment, logger or config."""

from herl.agents.actor_critic import ActorCritic
from herl.agents.ddpg import DDPG
from herl.agents.dqn import DQN
from herl.agents.gcbc import GCBC
from herl.agents.interface import Agent, Traits
from herl.agents.iql import IQL
from herl.agents.nn.actions import Actions
from herl.agents.nn.features import Inputs
from herl.agents.policy import Policy
from herl.agents.recurrent import Recurrent
from herl.agents.sac import SAC
from herl.agents.td3 import TD3
from herl.agents.tqc import TQC
from herl.agents.value_agent import Rows

__all__ = [
    "DDPG",
    "DQN",
    "GCBC",
    "IQL",
    "SAC",
    "TD3",
    "TQC",
    "Actions",
    "ActorCritic",
    "Agent",
    "Inputs",
    "Policy",
    "Recurrent",
    "Rows",
    "Traits",
]
