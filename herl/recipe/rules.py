"""The rules that turn measurements into settings. Every length in them is a share of a measured one."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from herl.envs import Description, make_vector_env
from herl.envs.inspection.task import ProbedTask
from herl.recipe.arm import tool_speed
from herl.recipe.measuring import MOST_AXES, Handling, Measurements, is_complete, measure
from herl.structure import Arm, TaskStructure

MOST_ENTRIES = 32
"""An agent with a longer observation keeps the default networks and learning rates."""
LONG_WAY = 20
"""The steps straight to a goal that is far. An arm that reaches needs under 10, a ball in a maze over 25."""
FULL_CLONING = 64.0
PIXEL_BYTES = 1e9
"""The memory for a buffer's images."""


class Choice(NamedTuple):
    reason: str
    settings: dict[str, Any]
    """Values by their dotted keys, and options by their groups."""


def find_recipe(
    description: Description, most_steps: float = np.inf, may_repeat: bool = True, may_steer: bool = True
) -> list[Choice]:
    """Play a task and choose its settings. The play, and so the result, is the same for every seed.

    `most_steps` limits the search for an effector, `may_repeat` allows `env.action_repeat`, and `may_steer`
    allows `tool.speed` and a script.
    """
    spec, task, choices = description.spec, description.task, []
    vectors = replace(description, spec=spec.without_images())
    learns_from_vectors = spec.has_training_only or not spec.has_images
    reward_unit = task.reward_unit if isinstance(task, ProbedTask) else 1.0
    if spec.is_discrete:
        choices = [Choice("the actions are discrete", {"agent": "dqn"})]
    elif description.may_be_real:
        choices = [Choice("this may be a real robot, so herl does not play it, and keeps the defaults", {})]
    elif learns_from_vectors and not vectors.goals_are_points:
        choices = [Choice("the task has no goals that are points, so herl keeps the defaults", {})]
    elif learns_from_vectors:
        # More threads round differently, and steered play would amplify that into another recipe.
        with closing(make_vector_env(vectors, 1, workers=0)) as env, threadpool_limits(1, "blas"):
            found = measure(env, vectors, most_steps, may_steer)
        choices, reward_unit = list(Rules(found, vectors, may_repeat).choices()), found.reward_unit
    if (scale := _reward_scale(reward_unit)) != 1:
        reason = f"the reward is about {reward_unit:.2g} higher at the goal than at the start"
        choices.append(Choice(reason, {"replay.reward_scale": scale}))
    if pixels := sum(entry.size for entry in spec.entries if entry.is_image):
        capacity = min(1_000_000, max(int(_rounded(PIXEL_BYTES / pixels)), 20 * spec.max_episode_steps))
        batch = {} if spec.has_training_only else {"learning.batch_size": 64}
        settings = batch | {"replay.capacity": capacity}
        choices.append(Choice(f"a state has {pixels:,} bytes of images", settings))
    return choices


def _reward_scale(unit: float) -> float:
    """The factor that brings a very small or large difference between rewards to about 1."""
    return _rounded(1 / unit) if 0 < unit < 0.1 or unit > 5 else 1.0


class Rules:
    """One method for each kind of task or part of one, which yields its settings with their reasons."""

    def __init__(self, found: Measurements, description: Description, may_repeat: bool) -> None:
        self.found, self.description, self.may_repeat = found, description, may_repeat
        self.spec = description.spec
        self.bounds = description.task.reward_range if description.task else None
        self.is_point = self.spec.goal_size <= MOST_AXES
        must_stay = self.bounds and description.tolerance and not description.ends_on_success
        self.may_be_strict = bool(must_stay) and not found.has_angles
        """Whether a goal must be held within a tolerance that can be tightened by stretching the offset."""
        self.reward_scale = _reward_scale(found.reward_unit)

    def choices(self) -> Iterator[Choice]:
        found, noise = self.found, self.description.goal_noise
        if not found.distance:
            yield Choice("every episode began at its goal, so herl keeps the defaults", {})
            return
        kind = "is an object" if found.is_object else "moves with the agent"
        reason = f"{found.steps:,} steps of play show that the achieved goal {kind}"
        reason += f", and starts about {found.distance:.3g} from the desired goal"
        if noise:
            reason += f", with sensor noise of {noise:.2g}"
        rule = self._for_an_object if found.is_object and self.is_point else self._for_an_agent
        yield from rule(reason)
        if arm := found.structure.arm:
            yield from self._for_an_arm(arm)
        elif not found.handling:
            yield from self._for_servos(min(1.0, 8 / self.spec.max_episode_steps))
        if found.why_no_arm:
            yield Choice(f"herl finds no arm to steer in the MuJoCo model: {found.why_no_arm}", {})
        if found.scripted:
            yield self._for_a_script(found.structure, found.scripted)
        if (found.structure.servos or found.handling) and not is_complete(self.description.structure):
            yield Choice("", {"task.structure": as_config(found.structure)})

    def _for_an_agent(self, reason: str) -> Iterator[Choice]:
        """For an achieved goal that moves with the agent, or that is more than a point."""
        found, spec, task = self.found, self.spec, self.description.task
        networks = _small_networks(0.002) if self.is_point and spec.observation_size <= MOST_ENTRIES else {}
        way = found.distance / found.pace if self.is_point and found.pace else 0
        is_beyond_play = way >= LONG_WAY and found.gap > found.distance / 2
        # Multi-step returns include random actions, which would lower the values of far goals. And they call
        # the reward for each step, which costs more than learning does if the reward takes no batches.
        if is_beyond_play or (isinstance(task, ProbedTask) and not task.compute_reward.batched):
            networks.pop("replay.n_step", None)
        yield Choice(reason, networks | self._evaluation(episodes_between=16))
        if spec.has_training_only and self.is_point and self.may_be_strict:
            yield Choice("the student will be less precise than its teacher", {"env.strictness": 2.0})
        # A body with more joints than the goal has axes has a gait, which repeated actions would break.
        has_gait = found.structure.arm or spec.action_size > spec.goal_size + 1
        if way >= LONG_WAY and self.may_repeat and not has_gait:
            settings = {
                "env.action_repeat": min(4, max(2, round(way / 15))),
                "replay.gamma": 0.98,
                "learning.updates_per_step": 0.25,
                "exploration.noise": 0.3,
                "exploration.random_share": 0.05,
            }
            yield Choice(f"the goal is at least {way:.0f} steps away", settings)
        if is_beyond_play:
            reason = f"random play stays {found.gap:.2g} away from most goals"
            yield Choice(reason, {"curriculum": "frontier", "total_steps": 400_000})

    def _for_an_object(self, reason: str) -> Iterator[Choice]:
        settings = _small_networks(0.003) | self._evaluation(episodes_between=60)
        settings |= {
            "inputs.goal": "relative",
            "inputs.direction_scale": _rounded(0.6 * self.found.tolerance),
            "inputs.min_aspect": 0.2,
        }
        if self.may_be_strict:
            settings["env.strictness"] = 1.33
        yield Choice(reason, settings)
        if self.found.structure.arm:
            return
        settings = {"sampler": "prioritized", "learning.updates_per_step": 1.0}
        yield Choice("play seldom moves the object", settings)
        if handling := self.found.handling:
            yield from self._for_the_structure(self.found.structure, handling)
            yield from () if self.found.scripted else self._for_lifting(handling)
        else:
            settings = {"exploration.random_share": 0.3, "agent.action_penalty": self._action_penalty(0.1)}
            reason = "no effector was found (task.effector names one)"
            if self.description.structure.arm:
                reason = "demonstrations, env.action_repeat or tool.speed=null rule out the arm's kinematics"
            yield Choice(f"{reason}, so herl explores more", settings)

    def _for_an_arm(self, arm: Arm) -> Iterator[Choice]:
        settings: dict[str, Any] = {
            "tool.speed": tool_speed(arm),
            "inputs.drop_details": True,
            "inputs.effector_gap": arm.has_object,
            "replay.gamma": round(1 - min(arm.seconds, 0.1), 3),
            "agent.action_penalty": self._action_penalty(0.5),
            "env.num_envs": 16,
            "learning.warmup_steps": 32 * self.spec.max_episode_steps,
        }
        reason = "the arm's kinematics are known"
        if not self.description.structure.arm:
            reason = f"the simulation has an arm, whose joints are observation{list(arm.chain.joints)}"
        yield Choice(f"{reason}, so the policy moves its tool", settings)

    def _for_a_script(self, structure: TaskStructure, successes: Sequence[bool]) -> Choice:
        grasps = structure.arm.gripper if structure.arm else structure.steering and structure.steering.opening
        kind = "a script that grasps" if grasps else "a script"
        reason = f"{kind} solves {sum(successes)} of {len(successes)} episodes"
        # Heavy imitation of a script that sometimes fails would hold the policy at the script's level.
        cloning = FULL_CLONING if structure.arm and all(successes) else 2.0
        settings = {"agent.cloning": cloning, "exploration.random_share": 0.05}
        return Choice(f"{reason}, so it helps in training", settings)

    def _for_the_structure(self, structure: TaskStructure, handling: Handling) -> Iterator[Choice]:
        distance = self.found.distance
        speed = handling.speed or distance
        relative = min(1.0, distance / 5 / speed) if structure.servos else 1.0
        horizon = min(max(20, 2 * distance / (speed * relative)), max(20, self.spec.max_episode_steps), 100)
        # To turn an object, the effector has to go all the way round it.
        horizon, penalty = (min(2.5 * horizon, 100), 0.1) if structure.body else (horizon, 0.5)
        settings: dict[str, Any] = {
            "inputs.effector_gap": True,
            "replay.gamma": round(1 - 1 / horizon, 3),
            "agent.action_penalty": self._action_penalty(penalty),
        }
        touch = f"it touches the object at a distance of {handling.contact:.2g}"
        yield Choice(f"{effector_place(structure)}, and {touch}", settings)
        yield from self._for_servos(relative)
        if body := structure.body:
            settings = {"inputs.rotations": True, "inputs.min_aspect": 0.0}
            settings |= {"actions.heading": body.orientation[0]} if body.orientation else {}
            yield Choice("the goal is a pose, whose third number is an angle", settings)
        if structure.details:
            reason = f"observation{list(structure.details)} adds little to the effector's gap"
            # The effector's position and its gap to the object make the achieved goal redundant.
            redundant = {} if structure.effector_offset else {"inputs.achieved_goal": False}
            yield Choice(f"{reason}, so it is scaled down", {"inputs.detail_weight": 0.03} | redundant)
        if names := list(structure.symmetries):
            reason = f"the task is symmetric in {' and '.join(names)}, so mirror images are replayed too"
            yield Choice(reason, {"replay.symmetries": names})

    def _for_servos(self, relative: float) -> Iterator[Choice]:
        if servos := self.found.structure.servos:
            reason = f"the actions are targets for the joints at observation{list(servos.joints)}"
            yield Choice(reason, {"actions.relative": _rounded(relative)})

    def _for_lifting(self, handling: Handling) -> Iterator[Choice]:
        if handling.needs_lifting:
            # Only an open gripper around the object comes this close to its centre.
            grasp = 0.45 * min(handling.contact, self.found.tolerance) + self.description.goal_noise
            settings = {
                "total_steps": 400_000,
                "replay.relay": True,
                "relay.tolerance": _rounded(grasp),
                "relay.future": 0.5,
                "exploration.relay_share": 1.0,
                "exploration.relay_updates": 35_000,
                # A random action opens the gripper as often as not, and so ends most grasps.
                "exploration.random_share": 0.1,
                "agent.tau": 0.3,
            }
            yield Choice("many goals cannot be reached by pushing, so the object must be lifted", settings)
        if handling.has_only_high_goals:
            yield Choice("almost all goals are high, so lower ones come first", {"curriculum": "frontier"})

    def _evaluation(self, episodes_between: int) -> dict[str, Any]:
        every = max(2000, episodes_between * self.spec.max_episode_steps)
        return {"evaluation.every": every, "evaluation.episodes": 8}

    def _action_penalty(self, share: float) -> float:
        """A share of what a wasted step costs."""
        if not self.bounds:
            # A dense reward pays little for the last bit of the way.
            return _rounded(share * min(1.0, 0.07 * self.found.reward_unit * self.reward_scale))
        penalty = share * (self.bounds[1] - self.bounds[0]) * self.reward_scale
        # If only the last step pays, a wasted step costs no more than its discount.
        is_paid_once = self.description.ends_on_success and self.bounds[0] == 0
        return _rounded(0.02 * penalty if is_paid_once else penalty)


def _small_networks(learning_rate: float) -> dict[str, Any]:
    agent = {"agent.hidden": [64] * 3, "agent.learning_rate": learning_rate, "agent.tau": 0.15}
    return agent | {"replay.n_step": 3}


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def effector_place(structure: TaskStructure) -> str:
    form = "offset from the object" if structure.effector_offset else "position"
    return f"the effector's {form} is observation{list(structure.effector)}"


def as_config(part: Any) -> Any:
    """A structure that play has found, as the value of `task.structure` that a run saves."""
    if is_dataclass(part):
        given = {key: as_config(each) for key, each in vars(part).items() if each not in (None, {})}
        return {"_target_": f"herl.structure.{type(part).__name__}", **given}
    return [as_config(each) for each in part] if isinstance(part, tuple) else part


def explain(choices: Sequence[Choice]) -> str:
    """Each reason, and the settings that follow from it as they would be typed."""
    lines = ["The recipe for this task, which any setting of yours overrides:"]
    for reason, settings in (each for each in choices if each.reason):
        shown = {key: value for key, value in settings.items() if not isinstance(value, dict)}
        words = [f"{key}={value}".replace("'", "").replace(" ", "").lower() for key, value in shown.items()]
        text = f"- {reason}: {' '.join(words)}" if words else f"- {reason}"
        lines.append(textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False))
    return "\n".join(lines)
