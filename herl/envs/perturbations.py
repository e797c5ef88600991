"""Making a simulation late, noisy and inexact, as a real robot is.

A `Link` adds delay and noise between a policy and any environment. `RandomPhysics` changes the masses,
friction and actuators of a MuJoCo model. `make_perturbed_env` gives each environment those that are needed.
"""

import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np

from herl.core import Array, EnvSpec, InputError, State, StateDict, Step, VectorEnv, derive, require
from herl.envs.description import IF_SIMULATED, Description
from herl.envs.gym_backend import stack
from herl.envs.simulations import GymnasiumClone, find_simulations, held_by
from herl.envs.vector import VectorEnvWrapper, make_vector_env
from herl.structure import Servos
from herl.tool import Tool

Range = float | tuple[float, float]
"""A number, or the least and the greatest of a uniform draw."""
LONGEST_DELAY = 100
SIGNALS = ("action_delay", "action_noise", "observation_noise")
MASSES = ("body_mass", "body_inertia", "dof_armature", "tendon_armature", "actuator_armature")
INVERSE_MASSES = ("body_invweight0", "dof_invweight0", "tendon_invweight0", "flexedge_invweight0")
FORCE_LIMITS = ("actuator_forcerange", "jnt_actfrcrange", "tendon_actfrcrange")
POWERS = {
    # MuJoCo derives the others from the masses. `actuator_acc0` stays, because it sets a muscle's strength.
    "mass": dict.fromkeys((*MASSES, "body_subtreemass", "dof_M0"), 1) | dict.fromkeys(INVERSE_MASSES, -1),
    "friction": dict.fromkeys(("geom_friction", "pair_friction", "flex_friction"), 1),
    # A servo's force is gain * target + bias(position, velocity). Scaling one alone would move its target.
    "actuator_gain": dict.fromkeys(("actuator_gainprm", "actuator_biasprm", *FORCE_LIMITS), 1),
}
"""For each physical factor, the arrays of a model that it multiplies and the power that it is raised to."""
_changed_models: WeakValueDictionary[int, "RandomPhysics"] = WeakValueDictionary()
"""The id of each model that is changed at present, with the `RandomPhysics` that changed it."""


@dataclass(frozen=True)
class Perturbations:
    """The config's section `perturb`. Each is a number, or a range that is drawn from in each episode.

    Attributes:
        action_delay: Steps between an action and its effect.
        action_noise: The std of Gaussian noise on actions, which span -1 to 1. For discrete actions, the
            probability that a random one is taken instead.
        observation_noise: The std of Gaussian noise on the observation and the achieved goal, in their units.
        mass: A factor on a MuJoCo model's masses and inertias.
        friction: A factor on the friction of its contacts.
        actuator_gain: A factor on the forces of its actuators.
    """

    action_delay: int | tuple[int, int] = 0
    action_noise: Range = 0.0
    observation_noise: Range = 0.0
    mass: Range = 1.0
    friction: Range = 1.0
    actuator_gain: Range = 1.0

    def __post_init__(self) -> None:
        for name in vars(self):
            low, high = self.bounds(name)
            advice = "must be a finite number, 0 or more, or a range [least,greatest] of those."
            require(0 <= low <= high < math.inf, f"perturb.{name} {advice}")
        require(self.bounds("mass")[0] > 0, "perturb.mass is a factor on the masses, so it must be above 0.")
        require(self.longest_delay <= LONGEST_DELAY, f"perturb.action_delay must be at most {LONGEST_DELAY}.")

    def bounds(self, name: str) -> tuple[float, float]:
        value = getattr(self, name)
        return (value[0], value[1]) if isinstance(value, tuple | list) else (value, value)

    @property
    def longest_delay(self) -> int:
        return int(self.bounds("action_delay")[1])

    @property
    def active(self) -> dict[str, Range]:
        """The settings that differ from their defaults, and so change anything."""
        plain = {name: getattr(Perturbations, name) for name in vars(self)}
        return {name: value for name, value in vars(self).items() if set(self.bounds(name)) != {plain[name]}}

    @property
    def changes_physics(self) -> bool:
        return any(name in POWERS for name in self.active)

    def draw(self, name: str, random: np.random.Generator) -> float:
        """One episode's value. It always takes one random number, so no setting shifts another's draws."""
        (low, high), share = self.bounds(name), random.random()
        return low + int(share * (high - low + 1)) if name == "action_delay" else low + share * (high - low)

    def __str__(self) -> str:
        """The active settings as they would be typed on the command line."""
        typed = {name: json.dumps(value, separators=(",", ":")) for name, value in self.active.items()}
        return " ".join(f"perturb.{name}={value}" for name, value in typed.items())


def make_perturbed_env(
    description: Description, count: int, perturb: Perturbations, backend: str, **options: Any
) -> VectorEnv:
    """`make_vector_env` with perturbations. It is given the further options."""
    signals = [name for name in SIGNALS if name in perturb.active]
    require(
        not (signals and description.may_be_real),
        f"{description.spec.id} may be a real robot, so herl sends it no action that is changed by "
        f"perturb.{' or perturb.'.join(signals)}. {IF_SIMULATED}",
    )
    if perturb.changes_physics:
        # Only the Gymnasium back end builds from the blueprint. The direct one hands out its models instead.
        wrapper = partial(WithRandomPhysics, id=description.spec.id, perturb=perturb)
        description = replace(description, blueprint=description.blueprint.with_wrapper(wrapper))
    envs, spec = make_vector_env(description, count, backend=backend, **options), description.spec
    if perturb.changes_physics and hasattr(envs, "separate_models"):
        finders = [lambda model=model: [model] for model in envs.separate_models()]
        envs = Perturbed(envs, "physics", [RandomPhysics(spec.id, perturb, finder) for finder in finders])
    if signals:
        servos = description.structure.servos
        envs = Linked(envs, "links", [Link(spec, perturb, seed, servos) for seed in range(count)])
    return envs


class Perturbed(VectorEnvWrapper):
    """Tells each environment's `Link` or `RandomPhysics` of new episodes, and saves them under `key`."""

    def __init__(self, envs: VectorEnv, key: str, parts: Sequence[Any]) -> None:
        super().__init__(envs)
        self._key, self._parts = key, parts

    def reset(self, seeds: Sequence[int]) -> State:
        state = self.envs.reset(seeds)
        for part, seed, observation in zip(self._parts, seeds, state.observation, strict=True):
            part.begin_episode(int(seed), observation)
        return state

    def receive(self) -> Step:
        step = self.envs.receive()
        for index in np.flatnonzero(step.terminated | step.truncated).tolist():
            self._parts[index].begin_episode(None, step.start.observation[index])
        return step

    def state_dict(self) -> StateDict | None:
        envs = self.envs.state_dict()
        return envs and {"envs": envs, self._key: [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state["envs"])
        for part, saved in zip(self._parts, state[self._key], strict=True):
            part.load_state_dict(saved)


class Linked(Perturbed):
    """Passes actions and states through `Link`s. In a `Step`, only `start` is noisy, and the rest is true."""

    def reset(self, seeds: Sequence[int]) -> State:
        return self._sense(super().reset(seeds))

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        arriving = [link.transmit(action) for link, action in zip(self._parts, actions, strict=True)]
        self.envs.send(np.array(arriving))

    def receive(self) -> Step:
        step = super().receive()
        return replace(step, start=self._sense(step.start))

    def _sense(self, states: State) -> State:
        if not any(link.observation_noise for link in self._parts):
            return states
        return stack([link.sense(State(*state)) for link, *state in zip(self._parts, *states, strict=True)])


class ObservationNoise:
    """Independent Gaussian noise on an observation and an achieved goal, but not on images or one-hots."""

    def __init__(self, spec: EnvSpec, tool: Tool | None = None) -> None:
        self._masks = []
        for entries in (spec.observation_entries, spec.achieved_entries):
            is_noisy = [not (each.categories or each.is_image) for each in entries for _ in range(each.size)]
            self._masks.append(np.array(is_noisy, np.float32))
        self._masks[0][list(spec.blanked)] = 0
        if tool:
            # A deployed policy computes the tool's point and lead from the joints, whose noise has a lever.
            self._masks[0][tool.vectors : tool.vectors + 6] = tool.kinematics.reach

    def __call__(self, state: State, std: Array | float, random: np.random.Generator) -> State:
        """A noisy copy. `std` is [..., 1]. Past actions at the end of the observation stay exact."""
        observation, achieved = noisy = [np.array(part) for part in state[:2]]
        for values, mask in zip(noisy, self._masks, strict=True):
            noise = random.standard_normal((*values.shape[:-1], len(mask)), np.float32)
            values[..., : len(mask)] += std * mask * noise
        return State(observation, achieved, state.desired_goal)


class Link:
    """The delay and noise between a policy and one environment. All its draws follow from `seed`."""

    def __init__(self, spec: EnvSpec, perturb: Perturbations, seed: int, servos: Servos | None) -> None:
        require(
            not spec.is_discrete or perturb.bounds("action_noise")[1] <= 1,
            "For discrete actions, perturb.action_noise is the chance of a random one. Set it to at most 1.",
        )
        self._spec, self._perturb, self._noise = spec, perturb, ObservationNoise(spec)
        self._servos, self._zero = servos, spec.unscale(np.zeros(spec.action_shape))
        self.begin_episode(seed, np.zeros(spec.observation_size))

    def begin_episode(self, seed: int | None, observation: Array) -> None:
        """Until the first action arrives, servos hold still. Other actions are zero, or as near as can be."""
        if seed is not None:
            self._random = np.random.default_rng(derive(seed, "link"))
        drawn = [self._perturb.draw(name, self._random) for name in SIGNALS]
        delay, self.action_noise, self.observation_noise = drawn
        rest = self._servos.holding(observation) if self._servos else self._zero
        self._waiting = [rest.clip(-1, 1)] * int(delay)

    def transmit(self, action: Array) -> Array:
        """The action [A] that the environment gets when the policy sends this one."""
        action, *self._waiting = [*self._waiting, action.copy()]
        if not self.action_noise:
            return action
        if self._spec.is_discrete:
            is_replaced = self._random.random() < self.action_noise
            return self._random.uniform(-1, 1, action.shape) if is_replaced else action
        return np.clip(action + self.action_noise * self._random.standard_normal(action.shape), -1, 1)

    def sense(self, state: State) -> State:
        """What the policy sees of one true state."""
        return self._noise(state, self.observation_noise, self._random) if self.observation_noise else state

    def state_dict(self) -> StateDict:
        random = json.dumps(self._random.bit_generator.state)
        noise = [self.action_noise, self.observation_noise]
        return {"random": random, "noise": noise, "waiting": list(self._waiting)}

    def load_state_dict(self, state: StateDict) -> None:
        self._random.bit_generator.state = json.loads(state["random"])
        (self.action_noise, self.observation_noise), self._waiting = state["noise"], list(state["waiting"])


class NothingToPerturbError(InputError):
    """The environment lacks what a perturbation would change."""


class RandomPhysics:
    """Multiplies one environment's MuJoCo models, which `find_models` gives, by each episode's factors."""

    def __init__(self, id: str, perturb: Perturbations, find_models: Callable[[], Sequence[Any]]) -> None:
        self._id, self._perturb, self._find_models = id, perturb, find_models
        self._originals: list[tuple[Any, str, Array]] = []
        self._factors: dict[str, float] = {}
        self._random = np.random.default_rng()

    def begin_episode(self, seed: int | None = None, observation: Array | None = None) -> None:
        if seed is not None:
            self._random = np.random.default_rng(derive(seed, "physics"))
        drawn = {name: self._perturb.draw(name, self._random) for name in POWERS}
        self._apply({name: factor for name, factor in drawn.items() if name in self._perturb.active})

    def restore(self) -> None:
        for model, field, values in self._originals:
            getattr(model, field)[:] = values
            _changed_models.pop(id(model), None)
        self._originals = []

    def state_dict(self) -> StateDict:
        return {"random": json.dumps(self._random.bit_generator.state), "factors": self._factors}

    def load_state_dict(self, state: StateDict) -> None:
        self._random.bit_generator.state = json.loads(state["random"])
        self._apply(state["factors"])

    def _apply(self, factors: dict[str, float]) -> None:
        self.restore()
        self._factors, models = factors, {id(model): model for model in self._find_models()}
        for name in factors:
            if obstacle := _obstacle(list(models.values()), name):
                raise NothingToPerturbError(f"{self._id} {obstacle}. Leave out perturb.{name}.")
        require(
            not any(key in _changed_models for key in models),
            f"The copies of {self._id} share one MuJoCo model, so perturb.{min(factors)} cannot "
            "differ between them. Load the model in the constructor.",
        )
        for key, model in models.items():
            _changed_models[key] = self
            for name, factor in factors.items():
                # An older MuJoCo lacks some of the arrays.
                for field in filter(partial(hasattr, model), POWERS[name]):
                    self._originals.append((model, field, getattr(model, field).copy()))
                    getattr(model, field)[:] *= factor ** POWERS[name][field]


def _obstacle(models: Sequence[Any], name: str) -> str | None:
    """Why the factor of this name would have no effect on the models, or a wrong one. None if it is fine."""
    if not models:
        return "holds no MuJoCo simulation"
    if name == "mass" and any(getattr(model, "nefm0L", 0) for model in models):
        return "has a flex whose bending MuJoCo has factorized with the original masses"
    if name != "actuator_gain":
        return None
    mujoco = sys.modules["mujoco"]
    for model in models:
        for index, plugin in enumerate(model.actuator_plugin):
            gain = mujoco.mjtGain(model.actuator_gaintype[index]).name.removeprefix("mjGAIN_")
            bias = mujoco.mjtBias(model.actuator_biastype[index]).name.removeprefix("mjBIAS_")
            # Only these three kinds give a force that is proportional to their parameters.
            if kinds := {gain, bias, "plugin" if plugin >= 0 else gain} - {"FIXED", "AFFINE", "NONE"}:
                actuator = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, index) or index
                return f"has the {min(kinds).lower()} actuator {actuator!r}, which has no single gain"
    return None if any(model.nu for model in models) else "is not driven by MuJoCo's motors or servos"


class WithRandomPhysics(gymnasium.Wrapper):
    """`RandomPhysics` for a Gymnasium environment. Its `reset` and `close` see the unchanged model."""

    def __init__(self, env: gymnasium.Env, id: str, perturb: Perturbations) -> None:
        super().__init__(env)
        self._physics = RandomPhysics(id, perturb, lambda: [data.model for data in find_simulations(env)])
        for clone in held_by(env, GymnasiumClone):
            clone.separate_model()

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._physics.restore()
        outcome = self.env.reset(**arguments)
        self._physics.begin_episode(arguments.get("seed"))
        return outcome

    def close(self) -> None:
        self._physics.restore()
        self.env.close()
