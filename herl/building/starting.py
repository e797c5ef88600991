"""Starting from another run, as `start_from` asks: first its settings, and then its networks.

herl never imports the code that the other run names.
"""

from contextlib import suppress
from pathlib import Path

from herl.agents import ActorCritic, Agent
from herl.agents.policy.comparison import network_differences, space_differences
from herl.agents.policy.file import NetworkNeededError, read_policy_file
from herl.agents.state import from_arrays
from herl.building.plan import Plan
from herl.config import read_config
from herl.config.consent import foreign_effects
from herl.config.schema import Values, defaults_of, leaves, targets
from herl.config.settings import SECTIONS, Config
from herl.core import InputError, derive, require, user_path
from herl.recipe import Choice
from herl.runs.folder import CHECKPOINT_FILE, CONFIG_FILE, RunFolder, read_record
from herl.training.clock import Clock

SHAPING = ("agent.hidden", "inputs.", "actions.", "tool.speed", "task.", "replay.relay", "waypoints")
"""The keys that decide which function the same weights are."""


def inherit_settings(config: Config, own: list[Choice], uses_recipe: bool) -> tuple[Config, list[Choice]]:
    """The config and herl's `own` choices for it, changed to fit the networks of the other run.

    The other run's choices take the place of the automatic recipe. If only one of the two runs collects, just
    those that shape the networks carry over. Typed keys stay, and are refused later if they do not fit.
    """
    folder = user_path(str(config.start_from))
    earlier = read_config(folder)
    chosen = _earlier_choices(folder, earlier)
    if config.dataset or earlier.get("dataset") or earlier.get("waypoints"):
        chosen = {key: value for key, value in chosen.items() if key.startswith(SHAPING)}
        if earlier.get("waypoints"):
            chosen["waypoints"] = earlier["waypoints"]
    elif not uses_recipe:
        chosen = {}
    chosen.pop("total_steps", None)
    own = [Choice(why, {key: each[key] for key in each if not key.startswith(SHAPING)}) for why, each in own]
    return _over_presets(config, earlier, folder), [*own, Choice("start_from was trained so", chosen)]


def _earlier_choices(folder: Path, saved: Values) -> Values:
    """The settings that herl chose for the other run, by dotted key or by group."""
    choices = {}
    for key in read_record(folder).get("chosen", []):
        section, _, name = str(key).partition(".")
        if section in saved and (not name or name in (saved[section] or ())):
            value = saved[section][name] if name else saved[section]
            if not foreign_effects({section: {name: value} if name else value}):
                choices[key] = value
    return choices


def _over_presets(config: Config, earlier: Values, folder: Path) -> Config:
    """On the same environment, the other run's networks win over a preset's, which may have changed since."""
    if earlier["env"]["id"] != config.env.id:
        return config
    sections = ("inputs", "actions")  # The first release's earliest runs have no `actions`.
    shape: Values = {name: defaults_of(SECTIONS[name]) | (earlier.get(name) or {}) for name in sections}
    if "hidden" in config.agent and "hidden" in earlier["agent"]:
        shape["agent.hidden"] = earlier["agent"]["hidden"]
    if config.agent.get("dynamics_weight") and not earlier["agent"].get("dynamics_weight"):
        shape["agent.dynamics_weight"] = 0.0
    require(not targets(shape), f"{folder / CONFIG_FILE} names code in place of its networks' sizes.")
    return config.updated({key: value for key, value in leaves(shape) if key not in config.typed})


def inherit_networks(plan: Plan, agent: Agent, clock: Clock) -> None:
    """Take over the networks, normalizer, optimizers and count of updates that the other run ended with."""
    folder = user_path(str(plan.config.start_from))
    state = RunFolder(folder).read_checkpoint() or {}
    require(state, f"{folder / CHECKPOINT_FILE} is missing. Give start_from a run that has a checkpoint.")
    with suppress(NetworkNeededError):
        other = read_policy_file(folder)
        differences = network_differences(agent.deployed, other.network)
        differences += space_differences(plan.environment.spec, other.spec)
        here, there = plan.config.perturbations.longest_delay, other.content.get("past_actions", 0)
        if here != there:
            differences = [f"the longest perturb.action_delay is {here} here and {there} there"]
        cause = f"In this run, the policy of {folder} would have another shape or be another function"
        require(not differences, f"{cause}: {'; '.join(differences)}. Give this run the same settings.")
    theirs = from_arrays(state["learner"]["agent"])
    if isinstance(agent, ActorCritic) and "tensors" in theirs:
        # IQL's state value is of no use to another algorithm, but its actor and critic are.
        own = agent.state_dict()["tensors"]
        theirs["tensors"] = {key: each for key, each in theirs["tensors"].items() if key in own}
    try:
        agent.load_state_dict(theirs)
    except (RuntimeError, KeyError) as error:
        advice = "Give this run its agent, agent.hidden, agent.dynamics_weight and inputs."
        raise InputError(f"The networks of {folder} have another shape. {advice}") from error
    agent.reseed(derive(plan.config.seed, "agent") + 1)
    clock.updates = 0 if clock.is_offline else state["clock"]["updates"]
    for extension in plan.extensions:
        extension.start_from(state)
