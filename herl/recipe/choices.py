"""From measurements to settings. No number here has a unit: lengths are shares of the task's own."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from herl.core.spec import EnvSpec
from herl.envs import Description
from herl.envs.probing.task import ProbedTask
from herl.recipe.measuring import AXES, Handling, Measurements
from herl.structure import Reflection, TaskStructure

MOST_ENTRIES = 32
"""An agent with a longer observation keeps the default networks and rates."""
MIRROR_UPDATES = 60_000
LONG_WAY = 20
"""In steps, straight to the goal. An arm that reaches needs under 10, and a ball in a maze over 25."""
PIXEL_BYTES = 1e9
"""The memory for a buffer's images."""


class Choice(NamedTuple):
    reason: str
    settings: dict[str, Any]
    """By dotted key, or by group for an option."""


def choose(
    found: Measurements, description: Description, is_structure_known: bool, may_repeat: bool = True
) -> list[Choice]:
    spec = description.spec
    noise = f", with sensor noise of {found.noise:.2g}" if found.noise else ""
    scale = f"about {found.distance:.3g} from its goal{noise}"
    played = f"in {found.steps:,} steps of play,"
    kind = "is an object" if found.is_object else "moves with the agent"
    reason, is_point = f"{played} the achieved goal {kind}, {scale}", spec.goal_size <= len(AXES)
    paid = f"a goal pays about {found.reward_unit:.2g} more than a start"
    rewards = [] if (factor := _reward_scale(found)) == 1 else [Choice(paid, {"replay.reward_scale": factor})]
    if not (found.is_object and is_point):
        return [*_agent(reason, found, description, may_repeat), *rewards]
    basics = Choice(reason, _object(found, description))
    if found.handling:
        return [basics, *_handling(found, found.handling, description, is_structure_known), *rewards]
    vigour = {"exploration.random_share": 0.3, "agent.action_penalty": _penalty(0.1, found, description)}
    return [basics, Choice("no effector was found (task.effector names one)", vigour), *rewards]


def _agent(reason: str, found: Measurements, description: Description, may_repeat: bool) -> list[Choice]:
    """For an achieved goal that moves with the agent, or that is more than a point."""
    spec, task = description.spec, description.task
    is_point = spec.goal_size <= len(AXES)
    networks = _small_networks(0.002) if is_point and spec.observation_size <= MOST_ENTRIES else {}
    way = found.distance / found.pace if is_point and found.pace else 0
    is_beyond_play = way >= LONG_WAY and found.gap > found.distance / 2
    # A reward that is called once for each transition costs more than learning, for every step ahead.
    # And the steps after a random action would hold the frontier's values down.
    if is_beyond_play or (isinstance(task, ProbedTask) and not task.compute_reward.batched):
        networks.pop("replay.n_step", None)
    choices = [Choice(reason, networks | _evaluation(16 * spec.max_episode_steps))]
    if spec.has_training_only and is_point and _is_sparse(description) and not description.ends_on_success:
        choices.append(Choice("a student needs room for its errors", {"env.strictness": 2.0}))
    # A body with more joints than the goal has axes has a gait, which held actions would break.
    if way >= LONG_WAY and may_repeat and spec.action_size <= spec.goal_size + 1:
        choices.append(Choice(f"the way there takes {way:.0f} steps or more", _long_way(way)))
    if is_beyond_play:
        short = f"play stays {found.gap:.2g} away from most goals"
        choices.append(Choice(short, {"curriculum": "frontier", "total_steps": 400_000}))
    return choices


def _long_way(steps: float) -> dict[str, Any]:
    return {
        "env.action_repeat": min(4, max(2, round(steps / 15))),
        "replay.gamma": 0.98,
        "learning.updates_per_step": 0.25,
        "exploration.noise": 0.3,
        "exploration.random_share": 0.05,
    }


def for_images(spec: EnvSpec) -> Choice:
    pixels = sum(entry.size for entry in spec.entries if entry.is_image)
    capacity = min(1_000_000, max(int(_rounded(PIXEL_BYTES / pixels)), 20 * spec.max_episode_steps))
    settings = {} if spec.has_training_only else {"learning.batch_size": 64}
    return Choice(f"a state has {pixels:,} bytes of images", settings | {"replay.capacity": capacity})


def _small_networks(learning_rate: float) -> dict[str, Any]:
    return {
        "agent.hidden": [64, 64, 64],
        "agent.learning_rate": learning_rate,
        "agent.tau": 0.15,
        "replay.n_step": 3,
    }


def _evaluation(every: int) -> dict[str, Any]:
    return {"evaluation.every": max(2000, every), "evaluation.episodes": 8}


def _object(found: Measurements, description: Description) -> dict[str, Any]:
    settings = _small_networks(0.003) | _evaluation(60 * description.spec.max_episode_steps)
    settings |= {
        "sampler": "prioritized",
        "learning.updates_per_step": 1.0,
        "inputs.goal": "relative",
        "inputs.direction_scale": _rounded(0.6 * found.tolerance),
        "inputs.min_aspect": 0.2,
    }
    # Where success does not end an episode, the object must also stay within the tolerance.
    if _is_sparse(description) and not description.ends_on_success:
        settings["env.strictness"] = 1.33
    return settings


def _handling(
    found: Measurements, handling: Handling, description: Description, is_known: bool
) -> list[Choice]:
    structure, speed, choices = handling.structure, handling.speed or found.distance, []
    if structure.servos:
        relative = min(1.0, found.distance / 5 / speed)
        speed *= relative
        joints = f"the actions are targets for observation{list(structure.servos.joints)}"
        choices.append(Choice(joints, {"actions.relative": _rounded(relative)}))
    horizon = min(max(20, 2 * found.distance / speed), max(20, description.spec.max_episode_steps), 100)
    settings = {
        "inputs.effector_gap": True,
        "replay.gamma": round(1 - 1 / horizon, 3),
        "agent.action_penalty": _penalty(0.5, found, description),
    } | ({} if is_known else {"task.structure": as_config(structure)})
    place = f"{effector_place(structure)}, and touches the object from {handling.contact:.2g}"
    choices.insert(0, Choice(place, settings))
    if structure.details:
        details = f"observation{list(structure.details)} says little about what a push does"
        # The effector's position and the gap tell the achieved goal.
        without = {} if structure.effector_offset else {"inputs.achieved_goal": False}
        choices.append(Choice(details, {"inputs.detail_weight": 0.03} | without))
    if names := list(structure.symmetries):
        limit = {} if is_known else {"replay.symmetry_updates": MIRROR_UPDATES}
        choices.append(
            Choice("mirrored transitions are as possible as real ones", {"replay.symmetries": names} | limit)
        )
    if refuted := " and ".join(handling.false_mirrors):
        choices.append(Choice(f"held-out transitions refute a mirror of {refuted}", {}))
    if handling.needs_lifting:
        choices.append(Choice("goals lie where no push moves the object", _lifting(found, handling)))
    if handling.has_only_high_goals:
        choices.append(Choice("no low goals lead the way up", {"curriculum": "frontier"}))
    return choices


def effector_place(structure: TaskStructure) -> str:
    form = "the effector's offset" if structure.effector_offset else "the effector"
    return f"{form} is observation{list(structure.effector)}"


def _lifting(found: Measurements, handling: Handling) -> dict[str, Any]:
    return {
        "total_steps": 400_000,
        "replay.relay": True,
        # Only an open gripper around the object comes this close to its centre.
        "relay.tolerance": _rounded(0.45 * min(handling.contact, found.tolerance) + found.noise),
        "relay.future": 0.5,
        "exploration.relay_share": 1.0,
        "exploration.relay_updates": 35_000,
        # A random action opens the gripper as often as not, and so ends most grasps.
        "exploration.random_share": 0.1,
        "agent.tau": 0.3,
    }


def _is_sparse(description: Description) -> bool:
    return bool(description.task and description.task.reward_range and description.tolerance)


def _reward_scale(found: Measurements) -> float:
    """1 for rewards of a size that the networks learn well as it is."""
    return _rounded(1 / found.reward_unit) if 0 < found.reward_unit < 0.1 or found.reward_unit > 5 else 1.0


def _penalty(share: float, found: Measurements, description: Description) -> float:
    """A share of what a wasted step costs."""
    bounds = description.task.reward_range if description.task else None
    if not bounds:
        # A dense reward pays little for the last bit of the way.
        return _rounded(share * min(1.0, 0.07 * found.reward_unit * _reward_scale(found)))
    # If only the end pays, a wasted step costs no more than its discount.
    is_paid_once = description.ends_on_success and bounds[0] == 0
    return _rounded(share * (bounds[1] - bounds[0]) * _reward_scale(found) * (0.02 if is_paid_once else 1))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def as_config(structure: TaskStructure) -> dict[str, Any]:
    """As the value of `task.structure`."""

    def call(name: str, **arguments: Any) -> dict[str, Any]:
        return {"_target_": f"herl.structure.{name}", **arguments}

    def reflection(given: Reflection) -> dict[str, Any]:
        about = [
            [index, float(f"{given.offset[index] / 2:.7g}")]
            for index in np.flatnonzero(given.sign < 0).tolist()
        ]
        negate = [index for index, centre in about if not centre]
        return call(
            "Reflection.of", size=len(given.sign), negate=negate, about=[each for each in about if each[1]]
        )

    symmetries = {
        name: call("Symmetry", **{part: reflection(given) for part, given in vars(symmetry).items()})
        for name, symmetry in structure.symmetries.items()
    }
    servos = structure.servos and call(
        "Servos", **{key: list(each) for key, each in asdict(structure.servos).items()}
    )
    return call(
        "TaskStructure",
        effector=list(structure.effector),
        effector_offset=structure.effector_offset,
        details=list(structure.details),
        servos=servos,
        symmetries=symmetries,
    )
