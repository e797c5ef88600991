"""Other masses, friction and actuator gains in a MuJoCo model, drawn anew for each episode."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np

from herl.core.seeds import derive
from herl.core.types import Array, State, StateDict, Step, VectorEnv
from herl.envs.mujoco.finding import held_by
from herl.envs.perturbation.settings import PHYSICS, Perturbations
from herl.envs.registry import Blueprint
from herl.envs.wrappers import VectorEnvWrapper
from herl.errors import InputError, require

MASSES = ("body_mass", "body_inertia", "dof_armature", "tendon_armature", "actuator_armature")
INVERSE_MASSES = ("body_invweight0", "dof_invweight0", "tendon_invweight0", "flexedge_invweight0")
FORCE_LIMITS = ("actuator_forcerange", "jnt_actfrcrange", "tendon_actfrcrange")
POWERS = {
    # The compiler derives the rest from the masses. `actuator_acc0` stays, as it sets a muscle's strength.
    "mass": dict.fromkeys((*MASSES, "body_subtreemass", "dof_M0"), 1) | dict.fromkeys(INVERSE_MASSES, -1),
    "friction": dict.fromkeys(("geom_friction", "pair_friction", "flex_friction"), 1),
    # A servo's force is gain * target + bias(position, velocity), so both change, or its target would.
    "actuator_gain": dict.fromkeys(("actuator_gainprm", "actuator_biasprm", *FORCE_LIMITS), 1),
}
"""The arrays of a model that each factor multiplies, with the power that it is raised to."""
PROPORTIONAL = frozenset({"FIXED", "AFFINE", "NONE"})
"""MuJoCo's kinds of gain and bias whose force is proportional to their parameters."""
_owners: WeakValueDictionary[int, "RandomPhysics"] = WeakValueDictionary()
"""Who has changed each model at present, by the model's id."""


class NothingToPerturbError(InputError):
    """The environment lacks what a perturbation would change."""


class RandomPhysics:
    """The factors of one simulation. All its draws follow from `seed`."""

    def __init__(self, id: str, perturb: Perturbations) -> None:
        self._id, self._perturb = id, perturb
        self._originals: list[tuple[Any, str, Array]] = []
        self._factors: dict[str, float] = {}
        self._random = np.random.default_rng()

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(derive(seed, "physics"))

    def begin_episode(self, *models: Any) -> None:
        """Call it after the environment's own reset, and `restore` before that."""
        drawn = {name: self._perturb.draw(name, self._random) for name in PHYSICS}
        self._apply(models, {name: factor for name, factor in drawn.items() if name in self._perturb.active})

    def restore(self) -> None:
        for model, field, values in self._originals:
            getattr(model, field)[:] = values
            _owners.pop(id(model), None)
        self._originals = []

    def _apply(self, models: Sequence[Any], factors: dict[str, float]) -> None:
        for name in factors:
            if obstacle := _obstacle(models, name):
                raise NothingToPerturbError(f"{self._id} {obstacle}. Leave out perturb.{name}.")
        require(
            not any(id(model) in _owners for model in models),
            f"The copies of {self._id} share one MuJoCo model, so perturb.{min(factors)} cannot differ "
            "between them. Load the model in the constructor.",
        )
        self._factors = factors
        for model in models:
            _owners[id(model)] = self
            for name, factor in factors.items():
                # An older MuJoCo lacks some of the arrays.
                for field in filter(partial(hasattr, model), POWERS[name]):
                    self._originals.append((model, field, getattr(model, field).copy()))
                    getattr(model, field)[:] *= factor ** POWERS[name][field]

    def state_dict(self) -> StateDict:
        return {"random": json.dumps(self._random.bit_generator.state), "factors": self._factors}

    def load_state_dict(self, state: StateDict, model: Any) -> None:
        self.restore()
        self._random.bit_generator.state = json.loads(state["random"])
        self._apply([model], state["factors"])


class WithRandomPhysics(gymnasium.Wrapper):
    """For the Gymnasium back end. Closing it gives a user's live instance its own model back."""

    def __init__(self, env: gymnasium.Env, blueprint: Blueprint, perturb: Perturbations) -> None:
        super().__init__(blueprint.wrapper(env) if blueprint.wrapper else env)
        self._physics = RandomPhysics(blueprint.id, perturb)
        for clone in held_by(env, "herl.envs.robotics.clones", "GymnasiumClone"):
            clone.separate_model()

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._physics.restore()
        if arguments.get("seed") is not None:
            self._physics.seed(arguments["seed"])
        outcome = self.env.reset(**arguments)
        models = {id(data.model): data.model for data in held_by(self.env, "mujoco", "MjData")}
        self._physics.begin_episode(*models.values())
        return outcome

    def close(self) -> None:
        self._physics.restore()
        self.env.close()


class DirectWithRandomPhysics(VectorEnvWrapper):
    """For the direct back end, which gives the `models` that its simulations are stepped with."""

    def __init__(self, envs: VectorEnv, models: list[Any], perturb: Perturbations) -> None:
        super().__init__(envs)
        self._models, self._physics = models, [RandomPhysics(envs.spec.id, perturb) for _ in models]

    def reset(self, seeds: Sequence[int]) -> State:
        state = self.envs.reset(seeds)
        for index, seed in enumerate(seeds):
            self._physics[index].seed(int(seed))
            self._begin_episode(index)
        return state

    def receive(self) -> Step:
        step = self.envs.receive()
        for index in np.flatnonzero(step.terminated | step.truncated).tolist():
            self._begin_episode(index)
        return step

    def state_dict(self) -> StateDict:
        return {"envs": self.envs.state_dict(), "physics": [each.state_dict() for each in self._physics]}

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state["envs"])
        for physics, saved, model in zip(self._physics, state["physics"], self._models, strict=True):
            physics.load_state_dict(saved, model)

    def _begin_episode(self, index: int) -> None:
        self._physics[index].restore()
        self._physics[index].begin_episode(self._models[index])


def with_random_physics(blueprint: Blueprint, perturb: Perturbations) -> Blueprint:
    wrapper = partial(WithRandomPhysics, blueprint=blueprint, perturb=perturb)
    return replace(blueprint, wrapper=wrapper) if perturb.changes_physics else blueprint


def _obstacle(models: Sequence[Any], name: str) -> str | None:
    """Why the factor of this name would do nothing to the models, or something else than it says."""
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
            if kinds := {gain, bias, "plugin" if plugin >= 0 else gain} - PROPORTIONAL:
                actuator = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_ACTUATOR, index) or index
                return f"has the {min(kinds).lower()} actuator {actuator!r}, which has no single gain"
    return None if any(model.nu for model in models) else "is not driven by MuJoCo's motors or servos"
