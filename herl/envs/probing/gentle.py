"""Random actions for what may be a real robot: small ones, around the action that holds it still."""

from typing import Any

import gymnasium
import numpy as np

from herl.core.notice import Notice
from herl.core.spec import EnvSpec
from herl.core.types import Array, State
from herl.envs.description import TaskOverrides
from herl.envs.gym.host import begin_episode, take_step
from herl.errors import require
from herl.structure import Servos

GENTLE = 0.1
"""The largest random action, where the range is -1 to 1."""
IF_REAL = "Give a real robot as an instance: env=robot in Python, or env.id=my_file:robot."
IF_SIMULATED = "If it is a simulation, set task.simulated=true."
UNKNOWN_REST = (
    "may be a real robot, and herl cannot tell which action holds it still. If zero does, set "
    "task.joint_targets=[]. If the actions are targets for joints, set task.joint_targets to the joints' "
    f"indices in the observation, or give task.structure its servos if their units differ. {IF_SIMULATED}"
)


def find_servos(spec: EnvSpec, overrides: TaskOverrides) -> Servos | None:
    if overrides.joint_targets:
        return Servos(tuple(overrides.joint_targets), spec.action_low, spec.action_high)
    return getattr(overrides.structure, "servos", None)


def gently(spec: EnvSpec, servos: Servos | None, start: State, actions: Array) -> Array:
    """Shrink actions [T, A] in [-1, 1] towards zero or, if they are targets, to the posture at `start`."""
    zero = rest = np.clip(spec.unscale(np.zeros(spec.action_shape)), -1, 1)
    if servos:
        low, high = np.array(servos.low), np.array(servos.high)
        rest = (2 * start.observation[..., list(servos.joints)] - low - high) / (high - low)
    return np.clip(rest + GENTLE * np.clip(actions - zero, -1, 1), -1, 1)


class Spare(gymnasium.Wrapper):
    """The instance that is probed. Play on it is gentle until it is known to be a simulation."""

    def __init__(self, env: gymnasium.Env, id: str, overrides: TaskOverrides, may_be_real: bool) -> None:
        super().__init__(env)
        self.overrides, self.is_gentle, self.steps, self.resets = overrides, True, 0, 0
        is_told = overrides.joint_targets is not None or getattr(overrides.structure, "servos", None)
        self._knows_rest = is_told or not may_be_real
        self._notice = Notice(f"Probing {id} with {'gentle ' * may_be_real}random actions. Ctrl-C stops it.")

    def reset(self, **arguments: Any) -> Any:
        self.resets += 1
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        self.steps += 1
        self._notice.print_if_due()
        return self.env.step(action)

    def restrain(self, spec: EnvSpec, start: State, actions: Array) -> Array:
        require(self._knows_rest, f"{spec.id} {UNKNOWN_REST}")
        is_gentle = self.is_gentle and not spec.is_discrete
        return gently(spec, find_servos(spec, self.overrides), start, actions) if is_gentle else actions

    def try_resting(self, spec: EnvSpec, env: gymnasium.Env) -> None:
        """Find out whether zero holds `env`, which wraps this, still. To a joint, zero may be far away.

        So it is tried only on what looks like a Cartesian move, and a reset recalls it at the first motion.
        """
        require(
            not spec.is_discrete,
            f"{spec.id} may be a real robot, and discrete actions cannot be explored gently. {IF_SIMULATED}",
        )
        low, high = np.array(spec.action_low), np.array(spec.action_high)
        if self._knows_rest or len(high) > 4 or (low != -high).any() or high.max() > 1:
            return
        start = np.concatenate(begin_episode(spec, env, seed=0)[0])
        for action in spec.scale(np.zeros((5, spec.action_size))):
            reached, _, terminated, truncated, _ = take_step(spec, env, action)
            self._knows_rest = np.abs(np.concatenate(reached) - start).max() <= 0.02 * np.abs(start).max()
            if terminated or truncated or not self._knows_rest:
                break
        begin_episode(spec, env, seed=0)
