"""What every part of a run is built from."""

from dataclasses import dataclass, field
from functools import cached_property

from herl.agents import Actions
from herl.building import Extension
from herl.config import Config
from herl.core import EnvSpec, Episode, machine, require
from herl.envs import Description
from herl.envs.tool_view import make_tool, seen_through
from herl.recipe import Choice
from herl.tasks.task import Task
from herl.tool import Tool


@dataclass(frozen=True)
class Plan:
    """A complete config, what was found out about its environment, and what follows from both."""

    config: Config
    environment: Description
    task: Task | None
    """The task that training learns from: the environment's own, inside the config's modifiers."""
    gamma: float
    chosen: Choice = field(default_factory=lambda: Choice("", {}))
    """The keys that herl chose itself, and a few lines that say why."""
    dataset: list[Episode] = field(default_factory=list, repr=False)
    """The episodes to learn from, if the run collects none."""
    extensions: list[Extension] = field(default_factory=list, repr=False)

    @cached_property
    def tool(self) -> Tool | None:
        settings = self.config.tool
        return make_tool(self.environment, settings.speed, settings.joint_speed) if settings.speed else None

    @cached_property
    def description(self) -> Description:
        """The environment as the agent sees it."""
        return seen_through(self.tool, self.environment) if self.tool else self.environment

    @property
    def has_script(self) -> bool:
        """Recorded episodes take the place of a script."""
        is_known = self.tool or self.description.structure.steering
        return bool(is_known) and not (self.dataset or self.config.demonstrations.are_given)

    @property
    def actions(self) -> Actions:
        """How the policy's actions become the environment's."""
        structure, heading = self.description.structure, self.config.actions.heading
        servos, angle = structure.servos, list(structure.body.orientation) if structure.body else []
        advice = "actions.heading must be the orientation of the body in task.structure. Or set it to null."
        require(heading is None or [heading] == angle, advice)
        given = {key: each for key, each in vars(servos).items() if each} if servos else None
        return Actions(None if servos and servos.drive else given, **dict(self.config.actions))

    @property
    def budget(self) -> int:
        """In the steps of the run's clock."""
        return self.config.total_updates or self.config.total_steps

    @cached_property
    def cores(self) -> int:
        return self.config.cores or machine.available_cores()

    @property
    def agent_spec(self) -> EnvSpec:
        """What the agent and its buffer know. An agent that reads training-only entries needs no images."""
        spec = self.description.spec
        return spec.without_images() if spec.has_training_only else spec

    def observation_size(self, spec: EnvSpec) -> int:
        """The size that the agent and the buffer see, with the actions that a delay may still hold back."""
        return spec.observation_size + self.config.perturbations.longest_delay * spec.action_size

    @property
    def value_range(self) -> tuple[float, float] | None:
        bounds = self.task.return_bounds(self.gamma, self.description.ends_on_success) if self.task else None
        scale = self.config.replay.reward_scale
        return bounds and (scale * bounds[0], scale * bounds[1])
