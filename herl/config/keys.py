"""Every config key, with its type, range, default and description. docs/keys.md is made from these.

A number without a range of its own is between 0 and 10^18. A key of type `Any` names the user's code, as in
`{_target_: my_module.function, _partial_: true}`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from pydantic import Field

from herl.agents import Actions
from herl.agents.inputs import InputSettings
from herl.config.schema import Values
from herl.core.ranges import GREATEST, Count, Positive, Share, Width
from herl.datasets import LogSettings
from herl.envs import Perturbations, TaskOverrides
from herl.envs.arm import ArmSettings
from herl.tool import JOINT_SPEED


class Section:
    """The keys under one name. `dict(section)` gives their values."""

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(vars(self).items())


class ClassArguments(Section, SimpleNamespace):
    """A section whose keys are the arguments of a class elsewhere in herl, which also describes them."""


@dataclass(frozen=True)
class EnvSettings(Section):
    id: str = ""
    """A Gymnasium id with an optional `module:` prefix, or `module:Name` of a class or factory.
    See docs/environments.md#ways-to-name-it."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """The environment's arguments."""
    num_envs: Annotated[int, Field(ge=1, le=16_384)] = 8
    """The number of parallel copies."""
    backend: Literal["auto", "direct", "gymnasium"] = "auto"
    """`direct` steps MuJoCo itself, and `auto` takes it where it can."""
    workers: Annotated[int, Field(ge=0, le=1024)] | None = None
    """Threads or processes that step the copies. By default, the cores that learning and sampling leave."""
    reduced_physics: bool = False
    """Train on a faster, slightly inexact Fetch or Hand model, if the back end is direct."""
    action_repeat: Annotated[int, Field(ge=1, le=1000)] = 1
    """In training, repeat each action for this number of steps. With goals, its reward is the last one."""
    policy_repeats: bool = True
    """The evaluated and saved policy repeats its actions as training did."""
    strictness: Annotated[float, Field(ge=1, le=10)] = 1.0
    """In training, divide the task's tolerance by this. Goals must be positions, or the Hand's poses."""
    training_goals: Any = None
    """A function (first states, random generator) -> goals, which picks the goals of training episodes."""


@dataclass(frozen=True)
class ToolSettings(Section):
    speed: Positive | None = None
    """Let the policy move an arm's tool at up to this speed in m/s, and not its joints. See docs/arms.md."""
    joint_speed: Positive = JOINT_SPEED
    """The highest speed of a joint's target, in rad/s."""


@dataclass(frozen=True)
class ImageSettings(Section):
    features: Annotated[int, Field(ge=2, le=16_384)] = 64
    """How many numbers the default encoder makes of an image."""
    shift: Annotated[int, Field(ge=0, le=64)] | None = None
    """In training, images move at random by up to this many pixels. By default, 1/32 of their side."""
    encoder: Any = None
    """A function (channels, height, width) -> a torch module that maps [B, C, H, W] to [B, features]."""


@dataclass(frozen=True)
class StudentSettings(Section):
    hidden: Annotated[tuple[Width, ...], Field(min_length=1)] = (128, 128)
    """Widths of the student's hidden layers. See docs/cameras.md#a-teacher-that-sees-the-state."""
    learning_rate: Positive = 1e-3
    """The learning rate of its Adam."""
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 64
    """States in one of its updates."""
    update_share: Annotated[float, Field(gt=0, le=16)] = 0.5
    """Its updates for each one of the teacher, but at least one for each block of those."""
    acting_share: Share = 0.5
    """The share of the training environments in which the student acts, and not the teacher."""


@dataclass(frozen=True)
class ReplaySettings(Section):
    capacity: Count = 1_000_000
    """The number of transitions that the buffer keeps."""
    gamma: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The discount. By default 1 - 1 / time limit, kept between 0.9 and 0.99."""
    n_step: Annotated[int, Field(ge=1, le=1000)] = 1
    """The length of multi-step returns."""
    shaping: float = 0.0
    """A dense training reward for each unit of distance gained on the goal."""
    reward_scale: Positive = 1.0
    """Training multiplies the rewards by this. Logged returns stay the environment's."""
    symmetries: tuple[str, ...] = ()
    """Names of the task's symmetries, each of which is applied to half of the transitions."""
    symmetry_updates: int | None = None
    """Stop applying them after this many updates, so that an inexact symmetry does no lasting harm."""
    relay: bool = False
    """Also learn, and explore with, the subgoal of bringing the effector to a point."""
    transform: Any = None
    """A function (batch, first states, last states) -> batch, which rewrites each relabelled batch."""


@dataclass(frozen=True)
class RelaySettings(Section):
    share: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The share of a batch that trains the relay's subgoal."""
    tolerance: Positive = 0.03
    """How close the effector must come to the subgoal."""
    future: Share = 0.8
    """The probability that the subgoal is a later position of the effector, and not that of the object."""


@dataclass(frozen=True)
class DemonstrationSettings(Section):
    path: str | None = None
    """Recorded episodes that the buffer starts with, in any format of docs/offline.md#formats."""
    minari: str | None = None
    """The id of a Minari dataset, in place of that file."""

    @property
    def are_given(self) -> bool:
        return bool(self.path or self.minari)


@dataclass(frozen=True)
class ExplorationSettings(Section):
    noise: float = 0.2
    """The standard deviation of the Gaussian noise on a deterministic agent's actions, which span -1 to 1."""
    random_share: Share = 0.2
    """Epsilon, the probability of a uniformly random action."""
    script_share: Share = 0.5
    """Where herl has a script for the task, the share of episodes that it begins."""
    relay_share: Share = 0.5
    """With the relay, the probability that an effector away from the object heads for it."""
    relay_updates: Count = 20_000
    """That probability falls to 0 over this number of updates."""
    spread: Annotated[float, Field(ge=1, le=GREATEST)] = 1.0
    """Environment i of N has the noise `noise * spread ** (i / (N - 1))`."""
    correlation: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The correlation between the noise of consecutive steps. Above 0, this is Ornstein-Uhlenbeck noise."""


@dataclass(frozen=True)
class LearningSettings(Section):
    batch_size: Annotated[int, Field(ge=1, le=262_144)] = 256
    """Transitions in an update. The recurrent agent draws one sequence for every `sequence_length / 2`."""
    updates_per_step: Annotated[float, Field(gt=0, le=1000)] = 0.5
    """Updates per environment step, whatever `env.num_envs` is."""
    warmup_steps: int = 1000
    """Steps before the first update. A new agent acts at random until then."""


@dataclass(frozen=True)
class EvaluationSettings(Section):
    every: Count = 5000
    """Steps between evaluations."""
    episodes: Annotated[int, Field(ge=1, le=100_000)] = 20
    """Episodes in a periodic evaluation."""
    final_episodes: Annotated[int, Field(ge=1, le=100_000)] = 100
    """The fresh episodes that give a run's reported score."""


@dataclass(frozen=True)
class CheckpointSettings(Section):
    every_seconds: Annotated[float, Field(ge=0)] = 60.0
    """The least time between checkpoints. Slow saves are spaced further apart."""


@dataclass(frozen=True)
class VideoSettings(Section):
    every: Count | None = None
    """Steps between videos in TensorBoard. By default there are none."""
    episodes: Annotated[int, Field(ge=1, le=1000)] = 1
    """Episodes in a video."""


@dataclass(frozen=True)
class TrackingSettings(Section):
    wandb: str | None = None
    """The name of a Weights & Biases project to log to."""
    mlflow: str | None = None
    """The name of an MLflow experiment to log to."""


@dataclass(frozen=True)
class RaySettings(Section):
    collectors: Annotated[int, Field(ge=0, le=10_000)] = 0
    """Workers on a Ray cluster, each of which steps `env.num_envs` environments. See docs/sweeps.md#ray."""
    address: str = "auto"
    """The cluster's `HOST:PORT`. `auto` is the cluster that `ray start` joined this machine to."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The top level of a config, in the order in which `config.yaml` lists it."""

    recipe: Literal["auto", "plain"] = "plain"
    """`auto` plays the task and chooses the keys that you have not given. `env.id` and `env=arm` pick it."""
    seed: Annotated[int, Field(ge=0, le=2**128)] = 0
    """Every random stream derives from it."""
    total_steps: Count = 200_000
    """The budget in environment steps, summed over the parallel environments."""
    dataset: str | None = None
    """Learn from this file, folder or Minari id, and collect nothing. See docs/offline.md."""
    total_updates: Count | None = None
    """The budget on a dataset. By default 50,000."""
    waypoints: Annotated[int, Field(ge=0, le=4096)] = 0
    """How many achieved goals the policy keeps, to plan long trips. See docs/how-it-works.md#waypoints."""
    stop_at_success: Share | None = 0.95
    """Stop once an evaluation confirms this success rate. `null` uses the whole budget."""
    run_dir: str | None = None
    """The output folder. By default, a fresh one under `runs/`."""
    resume: str | None = None
    """A run folder to continue. See docs/runs.md#stop-and-resume."""
    start_from: str | None = None
    """A run folder whose agent this run begins with."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the networks learn. `auto` takes a GPU for images, and for networks from the Hand's size on."""
    cores: Annotated[int, Field(ge=1, le=4096)] | None = None
    """How many cores to keep busy. By default, all that affinity and container limits allow."""

    env: EnvSettings
    arm: Annotated[ClassArguments, ArmSettings]
    task: Annotated[ClassArguments, TaskOverrides]
    perturb: Annotated[ClassArguments, Perturbations]
    inputs: Annotated[ClassArguments, InputSettings]
    actions: Annotated[ClassArguments, Actions]
    tool: ToolSettings
    images: ImageSettings
    student: StudentSettings
    replay: ReplaySettings
    relay: RelaySettings
    demonstrations: DemonstrationSettings
    columns: Annotated[ClassArguments, LogSettings]
    exploration: ExplorationSettings
    learning: LearningSettings
    evaluation: EvaluationSettings
    checkpoints: CheckpointSettings
    films: VideoSettings
    tracking: TrackingSettings
    ray: RaySettings

    # Each of these groups holds a class's name as `_target_` and its arguments, or is None when it is off.
    agent: Values
    curriculum: Values | None
    goals: Values | None
    selector: Values | None
    sampler: Values | None
    window: Values | None
    actor_goals: Values | None
    second_goals: Values | None
    actor_sampler: Values | None
