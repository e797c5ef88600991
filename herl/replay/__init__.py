"""Hindsight replay as stages that combine freely. It needs only NumPy. See docs/replay.md."""

from herl.replay.assembler import EpisodeAssembler
from herl.replay.buffer import ReplayBuffer
from herl.replay.curriculum import CurriculumSelector, Selector
from herl.replay.goals import GoalMixture
from herl.replay.hooks import FlatObservations, FunctionTask
from herl.replay.prioritized import PrioritizedSampler
from herl.replay.relay import Relay
from herl.replay.samplers import EnergySampler, EpisodeSampler, ImpactSampler, MovingSampler, Request, Sampler
from herl.replay.sequences import Sequences
from herl.replay.store import Rows, Store
from herl.replay.windows import RecentWindow, Window
from herl.types import Batch, Episode, GoalTask, State, Step

__all__ = [
    "Batch",
    "CurriculumSelector",
    "EnergySampler",
    "Episode",
    "EpisodeAssembler",
    "EpisodeSampler",
    "FlatObservations",
    "FunctionTask",
    "GoalMixture",
    "GoalTask",
    "ImpactSampler",
    "MovingSampler",
    "PrioritizedSampler",
    "RecentWindow",
    "Relay",
    "ReplayBuffer",
    "Request",
    "Rows",
    "Sampler",
    "Selector",
    "Sequences",
    "State",
    "Step",
    "Store",
    "Window",
]
