"""What every part of a run is built from."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import torch

from herl.agents import Actions
from herl.building import Extension
from herl.config import Config
from herl.core import EnvSpec, Episode, machine, require, warn
from herl.envs import Description
from herl.envs.tool_view import make_tool, seen_through
from herl.recipe import Choice
from herl.tasks.task import Task
from herl.tool import Tool

PRODUCTS_PER_THREAD = 4e7
"""Multiply-adds in one forward pass that keep one more torch thread usefully busy."""
PRODUCTS_FOR_GPU = 2e7
"""Below this, launching a GPU's kernels takes longer than the CPU's arithmetic."""
PRODUCTS_PER_PIXEL = 200
"""About what the default encoder spends on each number of an image."""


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
    def learner_threads(self) -> int:
        """Images get one, because a convolution's gradient rounds differently on each number of threads."""
        most = 1 if self.description.spec.has_images else self.cores // 2
        return max(1, min(most, int(self._products() / PRODUCTS_PER_THREAD)))

    @property
    def workers(self) -> int:
        """Beside quick steps, a core is left for sampling. A worker on it would hold up the updates."""
        free = max(0, self.cores - self.learner_threads - self.description.is_quick)
        return free if self.config.env.workers is None else self.config.env.workers

    @cached_property
    def device(self) -> str:
        is_auto = self.config.device == "auto"
        is_worthwhile = is_auto and self._products() >= PRODUCTS_FOR_GPU and torch.cuda.is_available()
        if self.config.device != "cuda" and not is_worthwhile:
            return "cpu"
        # torch also reports a GPU that it has no code for, or whose memory is full.
        try:
            image = torch.ones(1, 1, 4, 4, device="cuda")
            torch.conv2d(image @ image, image).item()
        except Exception as error:
            fault = (str(error) or repr(error)).strip().splitlines()[0]
            cause = f"torch {torch.__version__} cannot use a GPU ({fault})"
            advice = "Use device=cpu, or a free GPU and a CUDA build of torch."
            require(is_auto, f"device=cuda, but {cause}. {advice}")
            warn(f"the run learns on the CPU, because {cause}.")
            return "cpu"
        return "cuda"

    def _products(self) -> int:
        """Roughly the multiply-adds of one forward pass over a batch."""
        hidden = self.config.agent.get("hidden", ())
        widths = hidden if isinstance(hidden, list | tuple) else ()
        pixels = sum(entry.size for entry in self.description.spec.entries if entry.is_image)
        products = sum(a * b for a, b in pairwise(widths)) + PRODUCTS_PER_PIXEL * pixels
        return int(self.config.learning.batch_size * products)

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
