"""Building the parts of a run from its `Plan`, and the hooks through which optional features take part."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

# Loading a policy imports this file, and must not import a simulator.
if TYPE_CHECKING:
    from herl.agents import Agent, Policy
    from herl.building.plan import Plan
    from herl.core.types import StateDict, Stateful, VectorEnv
    from herl.replay import ReplayBuffer
    from herl.training.callbacks import Callback
    from herl.training.collector import Sink
    from herl.training.exploration import Explorer
    from herl.training.learner import BlockSampler
    from herl.training.logging.tensorboard import Board


class Extension:
    """One run's optional feature. It overrides the hooks that it needs. They are called in this order."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def wrap_agent(self, agent: Agent) -> Agent:
        return agent

    def start_from(self, checkpoint: StateDict) -> None:
        """Take over what is needed from the checkpoint of the run that this one starts from."""

    def add_stages(self, stages: dict[str, Any]) -> None:
        """Add to the keyword arguments of the `ReplayBuffer`."""

    def wrap_sink(self, sink: Sink) -> Sink:
        """Return what receives the run's experience. It must pass that on to `sink`."""
        return sink

    def add_episodes(self, sink: Sink, buffer: ReplayBuffer, agent: Agent) -> None:
        """Store episodes before training begins. They go into `sink`, which leads to `buffer`."""

    def other_blocks(self) -> dict[str, BlockSampler]:
        """Further keyword arguments for `agent.update`."""
        return {}

    def extend_policy(self, policy: Policy) -> None:
        """Add to `policy.parts`."""

    def make_envs(self) -> VectorEnv | None:
        """Return environments to train in, in place of this machine's own."""
        return None

    def adapt_envs(self, envs: VectorEnv) -> VectorEnv:
        """Give the environments of training other actions and observations, as a part of the policy does."""
        return envs

    def wrap_envs(self, envs: VectorEnv) -> VectorEnv:
        """Wrap the environments of training. Those of evaluation stay as they are."""
        return envs

    def explorers(self) -> dict[str, Explorer]:
        """Explorers, by the names under which their state is saved."""
        return {}

    def add_saved(self, saved: dict[str, Stateful]) -> None:
        """Add to the parts that a checkpoint holds."""

    def callbacks(self, board: Board) -> Iterable[Callback]:
        """Callbacks that run before herl's own, and so can add to `run.metrics`."""
        return ()

    def after_step(self) -> None:
        """Called after each step of training, before any evaluation."""
