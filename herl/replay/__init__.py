"""Hindsight replay as stages that combine freely. It needs only NumPy. See docs/replay.md."""

from herl.core.types import Batch, Episode, GoalTask, State, Step
from herl.replay.buffer import ReplayBuffer
from herl.replay.flat_observations import FlatObservations
from herl.replay.goals import GoalMixture
from herl.replay.goals.cher import CurriculumSelector, Selector
from herl.replay.goals.relay import Relay
from herl.replay.samplers import Request, Sampler
from herl.replay.samplers.prioritized import PrioritizedSampler
from herl.replay.samplers.weighted import EnergySampler, EpisodeSampler, ImpactSampler, MovingSampler
from herl.replay.samplers.windows import RecentWindow, Window
from herl.replay.sequences import Sequences
from herl.replay.store import Rows, Store
from herl.replay.store.episodes import EpisodeAssembler
from herl.tasks.function import FunctionTask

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
