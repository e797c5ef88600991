"""Hindsight replay as stages that combine freely. It needs only NumPy."""

from herl.core import Batch, Episode, GoalTask, State, Step
from herl.replay.adapters import FlatObservations
from herl.replay.batches import Sequences, Subtask
from herl.replay.buffer import ReplayBuffer
from herl.replay.goals import GoalMixture
from herl.replay.relay import Relay
from herl.replay.samplers import PrioritizedSampler, RecentWindow, Request, Sampler, Window
from herl.replay.selector import CurriculumSelector, Selector
from herl.replay.store import EpisodeAssembler, Rows, Store
from herl.replay.weighted_samplers import EnergySampler, EpisodeSampler, ImpactSampler, MovingSampler
from herl.tasks.task import FunctionTask

__all__ = [
    "Batch", "CurriculumSelector", "EnergySampler", "Episode", "EpisodeAssembler", "EpisodeSampler",
    "FlatObservations", "FunctionTask", "GoalMixture", "GoalTask", "ImpactSampler", "MovingSampler",
    "PrioritizedSampler", "RecentWindow", "Relay", "ReplayBuffer", "Request", "Rows", "Sampler", "Selector",
    "Sequences", "State", "Step", "Store", "Subtask", "Window",
]  # fmt: skip
