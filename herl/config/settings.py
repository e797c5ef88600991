"""The config's keys and their defaults. A section is a dataclass here, or the arguments of a public class."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from herl.agents import Actions, Inputs
from herl.agents.student import StudentSettings
from herl.envs import TaskOverrides
from herl.envs.perturbation.settings import Perturbations
from herl.errors import require
from herl.replay import Relay

Config = dict[str, Any]


def config_folder() -> Path:
    """The packaged `configs`, or the checkout's. Hydra finds both only by an absolute path."""
    package = Path(__file__).resolve().parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


@dataclass
class RunSettings:
    """The top-level keys.

    Attributes:
        recipe: `auto` plays the task and chooses the keys that were not given. `plain` keeps their defaults.
        seed: Every random stream derives from it.
        total_steps: The budget in environment steps, summed over the parallel environments.
        dataset: Learn from this file or Minari id, and collect nothing.
        total_updates: The budget with a dataset. None: herl chooses it.
        waypoints: How many achieved goals the policy keeps, to plan long trips over.
        stop_at_success: Stop once the stock environment confirms this rate. None: use the whole budget.
        run_dir: The output folder. None: a fresh one under `runs/`.
        resume: A run folder to continue.
        start_from: A run folder whose agent this run begins with. Its buffer and step count begin afresh.
        device: Where the networks learn. `auto` takes a GPU only for networks large enough to gain from it.
        cores: How many cores to keep busy. None: all that are available.
    """

    recipe: Literal["auto", "plain"] = "plain"
    seed: int = 0
    total_steps: int = 200_000
    dataset: str | None = None
    total_updates: int | None = None
    waypoints: int = 0
    stop_at_success: float | None = 0.95
    run_dir: str | None = None
    resume: str | None = None
    start_from: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cores: int | None = None


@dataclass
class EnvSettings:
    """Which environment is simulated, and how.

    Attributes:
        id: A Gymnasium id with an optional `module:` prefix, or `module:name` of a class or factory.
        kwargs: Arguments for `gymnasium.make`.
        num_envs: Parallel copies.
        backend: `direct` steps MuJoCo itself, for Fetch and Hand. `auto` takes it where it can.
        workers: Threads (direct) or processes (gymnasium) that step them; 0 for none. None: by the cores.
        reduced_physics: Train on a faster, slightly inexact model (Fetch and Hand). Evaluation never uses it.
        end_on_drop: End a training episode, with the worst return, when the Shadow Hand drops its object.
        action_repeat: In training, repeat each action for this number of steps, which make one transition.
        policy_repeats: The evaluated and saved policy repeats its actions as training did.
        strictness: In training, divide the task's tolerance by this.
        training_goals: A function (first states, random generator) -> goals for training episodes.
    """

    id: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    num_envs: int = 8
    backend: Literal["auto", "direct", "gymnasium"] = "auto"
    workers: int | None = None
    reduced_physics: bool = False
    end_on_drop: bool = False
    action_repeat: int = 1
    policy_repeats: bool = True
    strictness: float = 1.0
    training_goals: Any = None

    def __post_init__(self) -> None:
        require(self.id, "A run needs the environment's id, such as env.id=my_package.envs:MyTask-v0.")
        require(1 <= self.strictness <= 10, "env.strictness must be between 1 and 10.")


@dataclass
class ReplaySettings:
    """The buffer, apart from its stages.

    Attributes:
        capacity: Transitions kept.
        gamma: The discount. None: 1 - 1 / (the time limit), kept between 0.9 and 0.99.
        n_step: Length of multi-step returns.
        shaping: A dense reward for each unit of distance by which a transition came closer to its goal.
        reward_scale: Training multiplies the rewards by this.
        symmetries: Names of the task's symmetries, each applied to half of the transitions.
        symmetry_updates: They stop after this many updates, so that an inexact one does no lasting harm.
        relay: Also learn, and explore with, the subgoal of bringing the effector to a point.
        transform: A function (batch, first states, last states) -> batch that rewrites relabelled batches.
    """

    capacity: int = 1_000_000
    gamma: float | None = None
    n_step: int = 1
    shaping: float = 0.0
    reward_scale: float = 1.0
    symmetries: tuple[str, ...] = ()
    symmetry_updates: int | None = None
    relay: bool = False
    transform: Any = None

    def __post_init__(self) -> None:
        require(self.gamma is None or 0 <= self.gamma < 1, "replay.gamma must be at least 0 and below 1.")


@dataclass
class ImageSettings:
    """How the networks read images.

    Attributes:
        features: How many numbers the default encoder makes of an image.
        shift: In training, images move at random by up to this many pixels. None: by 1/32 of their side.
        encoder: A function (channels, height, width) -> a torch module from [B, C, H, W] to [B, features].
    """

    features: int = 64
    shift: int | None = None
    encoder: Any = None

    def __post_init__(self) -> None:
        require(self.features > 1, "images.features must be at least 2.")


@dataclass
class DemonstrationSettings:
    """Recorded episodes that the buffer starts with, and that `agent.cloning` imitates.

    Attributes:
        path: A file from `herl record` or `herl.demonstrations.save_episodes`.
        minari: Or the id of a Minari dataset.
    """

    path: str | None = None
    minari: str | None = None


@dataclass
class ExplorationSettings:
    """The explorers in `herl.training.exploration`.

    Attributes:
        noise: The std of the Gaussian noise on a deterministic agent's actions.
        random_share: Epsilon, the probability of a uniformly random action.
        relay_share: The probability that an effector away from the object gets the subgoal of reaching it.
        relay_updates: That probability falls to 0 over this number of updates.
        spread: Environment i of N uses the std `noise * spread ** (i / (N - 1))`.
        correlation: Between the noise of consecutive steps. Above 0, it is OU noise.
        detour_rate: The probability, at each step, that every second environment turns to another's goal.
    """

    noise: float = 0.2
    random_share: float = 0.2
    relay_share: float = 0.5
    relay_updates: int = 20_000
    spread: float = 1.0
    correlation: float = 0.0
    detour_rate: float = 0.0

    def __post_init__(self) -> None:
        require(self.spread >= 1, "exploration.spread must be at least 1.")
        require(0 <= self.correlation < 1, "exploration.correlation must be at least 0 and below 1.")
        for key in ("detour_rate", "random_share", "relay_share"):
            require(0 <= getattr(self, key) <= 1, f"exploration.{key} must be between 0 and 1.")


@dataclass
class LearningSettings:
    """`updates_per_step` updates follow each environment step after the first `warmup_steps`."""

    batch_size: int = 256
    updates_per_step: float = 0.5
    warmup_steps: int = 1000


@dataclass
class EvaluationSettings:
    """`episodes` are played `every` environment steps. `final_episodes` give the score of a run that ends."""

    every: int = 5000
    episodes: int = 20
    final_episodes: int = 100

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            require(value > 0, f"evaluation.{key} must be at least 1.")


@dataclass
class CheckpointSettings:
    """`every_seconds` is the least time between checkpoints. Slow saves are spaced further apart."""

    every_seconds: float = 60.0


@dataclass
class VideoSettings:
    """A video of the same `episodes` is made at the first evaluation after `every` further steps, if set."""

    every: int | None = None
    episodes: int = 1


@dataclass
class TrackingSettings:
    """Experiment trackers that get the run's settings and scalars, as TensorBoard does.

    Attributes:
        wandb: The name of a Weights & Biases project.
        mlflow: The name of an MLflow experiment.
    """

    wandb: str | None = None
    mlflow: str | None = None


@dataclass
class RaySettings:
    """Rollout workers on a Ray cluster.

    Attributes:
        collectors: How many there are, each with `env.num_envs` environments. 0: collect in this process.
        address: The cluster's HOST:PORT. `auto` is the one that `ray start` joined this machine to.
    """

    collectors: int = 0
    address: str = "auto"


SECTIONS: dict[str, Callable[..., Any]] = {
    "env": EnvSettings,
    "task": TaskOverrides,
    "perturb": Perturbations,
    "inputs": Inputs,
    "actions": Actions,
    "images": ImageSettings,
    "student": StudentSettings,
    "replay": ReplaySettings,
    "relay": Relay,
    "demonstrations": DemonstrationSettings,
    "exploration": ExplorationSettings,
    "learning": LearningSettings,
    "evaluation": EvaluationSettings,
    "checkpoints": CheckpointSettings,
    "films": VideoSettings,
    "tracking": TrackingSettings,
    "ray": RaySettings,
}
STAGES = (
    *("agent", "curriculum", "goals", "selector", "sampler", "window"),
    *("actor_goals", "second_goals", "actor_sampler"),
)
"""Sections whose `_target_` names the class that they build."""
GIVEN = "given"
"""Until herl has chosen the other keys, a config lists here the dotted ones that the user or a preset set."""
SUPPLIED = ("effector_offset", "grip")
"""Arguments that have a default but are no keys, because they come from the task's structure."""
BORROWED_GROUPS = {"actor_goals": "goals", "second_goals": "goals", "actor_sampler": "sampler"}
"""Stages that take the options of another group."""
