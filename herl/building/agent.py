"""The agent of a run, where it computes, and the other run that it may start from."""

import inspect
import sys
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from herl.agents import Actions, ActorCritic, Agent, Inputs
from herl.agents.gpu import gpu_fault
from herl.agents.nn.image_inputs import EstimatedInputs, ImageInputs, with_images
from herl.agents.policy import NetworkNeededError, load_policy
from herl.agents.policy.comparison import network_differences, space_differences
from herl.agents.policy.waypoints import Waypoints, map_waypoints
from herl.agents.state import from_arrays
from herl.agents.student import StudentSettings, TeacherAndStudent
from herl.api.plan import Plan
from herl.config.resolve import TARGET, build, locate
from herl.core.seeds import derive
from herl.core.spec import EnvSpec
from herl.envs.registry import user_code
from herl.errors import InputError, require
from herl.runs.folder import CHECKPOINT_FILE, RunFolder, has_checkpoint, read_record
from herl.training.clock import Clock

PRODUCTS_PER_THREAD = 4e7
"""Multiply-adds in one forward pass that keep one more torch thread usefully busy."""
PRODUCTS_FOR_GPU = 1e8
"""Below this, launching a GPU's kernels takes longer than the CPU's arithmetic."""
PRODUCTS_PER_PIXEL = 200
"""About what the default encoder spends on each number of an image."""


def make_agent(plan: Plan) -> Agent:
    config, spec = plan.config, plan.agent_spec
    require(config["agent"], "A run needs an agent, such as agent=ddpg.")
    seed, name = derive(config["seed"], "agent"), config["agent"][TARGET]
    inputs = _inputs(plan)
    offered = {
        "spec": spec,
        "inputs": _with_images(plan, inputs, spec) if spec.has_images else inputs,
        "actions": make_actions(plan),
        "action_size": spec.action_size,
        "value_range": plan.value_range,
        "seed": seed,
        "device": choose_device(plan, announce=True),
    }
    named = inspect.signature(locate(name, f"agent.{TARGET}")).parameters
    if any(each.kind is each.VAR_KEYWORD for each in named.values()):
        taken = {key: value for key, value in offered.items() if key != "spec" or key in named}
    else:
        taken = {key: value for key, value in offered.items() if key in named}
    # An agent that draws its first weights from torch's global stream is seeded too, and leaves it as it was.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        agent: Agent = build(config["agent"], **taken)
    missing = [member for member in vars(Agent) if not member.startswith("_") and not hasattr(agent, member)]
    require(not missing, f"{name} is not an agent: it lacks {', '.join(missing)}. See herl.agents.Agent.")
    require(
        agent.traits.discrete == spec.is_discrete,
        f"{spec.id} has discrete actions, which {name} cannot take. Set agent=dqn."
        if spec.is_discrete
        else f"{spec.id} has continuous actions, which {name} cannot take. Set agent=ddpg.",
    )
    require(
        agent.traits.images or not spec.has_images,
        f"{spec.id} has images, which {name} does not learn from. Choose another agent, or let yours train "
        "the parameters of its inputs and declare Traits(images=True).",
    )
    unsupported = {
        "replay.relay=false": config["replay"]["relay"] and not agent.traits.subgoals,
        "second_goals=null": config["second_goals"] and not agent.traits.second_goals,
        "actor_sampler=null": config["actor_sampler"] and not agent.traits.actor_batches,
        "actor_goals=null": config["actor_goals"] and not agent.traits.actor_batches,
        "actions.relative=null": config["actions"]["relative"] and "actions" not in taken,
        "actions.scale=1": config["actions"]["scale"] != 1 and "actions" not in taken,
    }
    fixes = [fix for fix, is_needed in unsupported.items() if is_needed]
    require(not fixes, f"{name} does not support some of this run's options. Set {' '.join(fixes)}.")
    return _with_student(plan, agent) if plan.description.spec.has_training_only else agent


def _with_student(plan: Plan, teacher: Agent) -> Agent:
    require(
        not teacher.traits.hidden_size,
        "With task.training_only, a student without a hidden state imitates the agent, so that can have none "
        "either. Set agent=ddpg, and stack frames if the policy needs the past.",
    )
    spec, seed = plan.description.spec, derive(plan.config["seed"], "student")
    inputs, settings = _with_images(plan, _inputs(plan), spec), StudentSettings(**plan.config["student"])
    assert isinstance(inputs, EstimatedInputs)
    return TeacherAndStudent(teacher, inputs, make_actions(plan), spec, settings, seed, choose_device(plan))


def _with_images(plan: Plan, inputs: Inputs, spec: EnvSpec) -> Inputs | ImageInputs:
    with torch.random.fork_rng(devices=[]), user_code("images.encoder"):
        torch.default_generator.manual_seed(derive(plan.config["seed"], "encoder"))
        return with_images(inputs, spec, **build(plan.config["images"]))


def observation_size(plan: Plan, spec: EnvSpec) -> int:
    """As the agent and the buffer know it: with the actions that a delay may still hold back."""
    return spec.observation_size + plan.perturbations.longest_delay * spec.action_size


def make_actions(plan: Plan) -> Actions:
    return Actions(_fields(plan.description.structure.servos), **plan.config["actions"])


def warm_start(plan: Plan, agent: Agent, clock: Clock) -> None:
    """Take over the networks, normalizer, optimizers and count of updates that `start_from` ended with."""
    folder = Path(plan.config["start_from"]).expanduser()
    read_record(folder)
    state = RunFolder(folder).read_checkpoint()
    require(state, f"{folder / CHECKPOINT_FILE} is missing. Give start_from a run that has a checkpoint.")
    assert state
    with suppress(NetworkNeededError):
        other = load_policy(folder)
        differences = network_differences(agent.deployed, other.network)
        differences += space_differences(plan.description.spec, other.spec)
        if (delay := plan.perturbations.longest_delay) != other.past_actions:
            differences = [f"the longest perturb.action_delay is {delay} here and {other.past_actions} there"]
        require(
            not differences,
            f"In this run, the policy of {folder} would have another shape or be another function: "
            f"{'; '.join(differences)}. Give this run the same settings.",
        )
    theirs = from_arrays(state["learner"]["agent"])
    if isinstance(agent, ActorCritic) and "tensors" in theirs:
        # IQL's state value is of no use to another algorithm, but its actor and critic are.
        own = agent.state_dict()["tensors"]
        theirs["tensors"] = {key: each for key, each in theirs["tensors"].items() if key in own}
    try:
        agent.load_state_dict(theirs)
    except (RuntimeError, KeyError) as error:
        raise InputError(
            f"The networks of {folder} have another shape. Give this run its agent, agent.hidden, "
            "agent.dynamics_weight and inputs."
        ) from error
    agent.reseed(derive(plan.config["seed"], "agent") + 1)
    clock.updates = 0 if clock.is_offline else state["clock"]["updates"]


def make_waypoints(plan: Plan) -> Waypoints | None:
    """From the dataset, those of `start_from`, or else blank. A run's own checkpoint replaces them."""
    config, count = plan.config, plan.config["waypoints"]
    if not count:
        return None
    require(plan.description.goals_are_points, "waypoints need goals that are points. Set waypoints=0.")
    require(
        not plan.description.spec.has_training_only,
        "waypoints need the achieved goal, which task.training_only keeps from the policy. Set waypoints=0.",
    )
    if has_checkpoint(config["resume"]) or not (plan.dataset or config["start_from"]):
        return Waypoints.blank(plan.description.spec.goal_size)
    if plan.dataset:
        return map_waypoints([each.states.achieved_goal for each in plan.dataset], count)
    theirs = (RunFolder(Path(config["start_from"]).expanduser()).read_checkpoint() or {}).get("waypoints")
    require(theirs, "start_from has no waypoints. Set waypoints=0.")
    kept = Waypoints(**from_arrays(theirs))
    require(len(kept.points) <= count, f"start_from has waypoints={len(kept.points)}. Set that, or 0.")
    return kept


def learner_threads(plan: Plan) -> int:
    return max(1, min(plan.cores // 2, int(_products(plan) / PRODUCTS_PER_THREAD)))


def wants_gpu(plan: Plan) -> bool:
    wanted: str = plan.config["device"]
    return wanted == "cuda" or (wanted == "auto" and _products(plan) >= PRODUCTS_FOR_GPU)


def choose_device(plan: Plan, announce: bool = False) -> str:
    """A GPU is taken only after a trial update on it has agreed with the CPU's."""
    is_auto = plan.config["device"] == "auto"
    if not wants_gpu(plan) or (is_auto and not torch.cuda.is_available()):
        return "cpu"
    require(
        torch.cuda.is_available(),
        f"device=cuda, but torch {torch.__version__} finds no GPU. Use device=cpu, or install a CUDA build "
        "of torch on a machine with an NVIDIA driver.",
    )
    if not (fault := gpu_fault(plan.description.spec.has_images)):
        return "cuda"
    cause = f"the GPU does not work with torch {torch.__version__} ({fault})"
    require(is_auto, f"device=cuda, but {cause}. Use device=cpu, or a free GPU that this torch supports.")
    if announce:
        print(f"Warning: the run learns on the CPU, because {cause}.", file=sys.stderr)
    return "cpu"


def _products(plan: Plan) -> int:
    hidden = (plan.config["agent"] or {}).get("hidden", ())
    widths = hidden if isinstance(hidden, list | tuple) else ()
    pixels = sum(entry.size for entry in plan.description.spec.entries if entry.is_image)
    products = sum(a * b for a, b in pairwise(widths)) + PRODUCTS_PER_PIXEL * pixels
    return int(plan.config["learning"]["batch_size"] * products)


def _inputs(plan: Plan) -> Inputs:
    """The features of the vectors."""
    spec, structure = plan.description.spec.without_images(), plan.description.structure
    settings = dict(plan.config["inputs"])
    if settings["achieved_goal"] is None:
        settings["achieved_goal"] = not plan.description.observation_holds_achieved_goal
    has_direction = settings["direction_scale"] and settings["effector_direction"]
    is_used = plan.config["replay"]["relay"] or settings["effector_gap"] or has_direction
    effector, body = structure.effector if is_used else (), _fields(structure.body)
    settings |= {"effector_offset": structure.effector_offset, "grip": _fields(structure.grip)}
    return Inputs(observation_size(plan, spec), spec.goal_size, effector, structure.details, body, **settings)


def _fields(part: Any) -> dict[str, Any] | None:
    """As plain values, which a policy's file can hold."""
    return None if part is None else asdict(part)
