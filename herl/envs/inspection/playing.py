"""Playing an environment without a policy, and the transitions that come of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

from herl.core import Array, EnvSpec, Notice, State, Step, VectorEnv, require
from herl.core.stopping import Abandoned, is_asked_to_stop
from herl.envs.description import ANY_SUCCESS, IF_SIMULATED, Description, TaskOverrides, reports_success
from herl.envs.gym_backend import read_state, reset, stack, take_step
from herl.structure import Servos

SHORT, LONG = 50, 1000
"""The step limit of most played episodes, and that of the few that are played to their end."""
GENTLE = 0.1
"""The largest random action for what may be a real robot, where the range is -1 to 1."""
UNKNOWN_REST = (
    "may be a real robot, and herl cannot tell which action holds it still. If zero does, set "
    "task.joint_targets=[]. If the actions are targets for joints, set task.joint_targets to the joints' "
    f"indices in the observation, or give task.structure its servos if their units differ. {IF_SIMULATED}"
)
DISCRETE = f"may be a real robot, and discrete actions cannot be explored gently. {IF_SIMULATED}"

Controller = Callable[[State, Array], Array]
"""A function from a state and a planned action [A] to the action [A] that is taken."""


@dataclass(frozen=True)
class Play:
    """N transitions, from one episode or from many. Every array has N rows, and most are as in `Step`."""

    before: State
    action: Array
    after: State
    number: Array
    """The place of each transition in its episode, from 1."""
    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    """True where the environment reported success."""
    discarded: Array
    is_steered: Array
    """True where a controller chose the action."""
    extras: dict[str, Array]

    @classmethod
    def of(cls, before: State, action: Array, after: State, number: Array, steps: Sequence[Step]) -> "Play":
        """N transitions, whose rewards, endings and extras are those of the steps in a row."""
        rows = [(each.reward, each.terminated, each.truncated, each.success) for each in steps]
        reward, terminated, truncated, success = map(np.concatenate, zip(*rows, strict=True))
        flags = [np.zeros_like(at.truncated) if at.discarded is None else at.discarded for at in steps]
        outcome = reward, terminated, truncated, success == 1, np.concatenate(flags)
        extras = _combine(np.concatenate, [each.extras for each in steps])
        return cls(before, action, after, number, *outcome, np.zeros(len(number), bool), extras)

    @staticmethod
    def join(plays: Sequence["Play"]) -> "Play":
        return _combine(np.concatenate, plays)

    def __getitem__(self, rows: slice | Array) -> "Play":
        return _combine(lambda arrays: arrays[0][rows], [self])

    def __len__(self) -> int:
        return len(self.number)

    @property
    def infos(self) -> list[dict[str, Any]]:
        """The whole `info` of each step. Only a `Spare` records it."""
        return list(self.extras["info"])

    @cached_property
    def first(self) -> State:
        """[episodes, ...] the first state of each episode."""
        return State(*(part[self.number == 1] for part in self.before))

    @property
    def states(self) -> State:
        """[N + 1, ...] all the states of a play that is a single episode."""
        return State(*(np.vstack([old[:1], new]) for old, new in zip(self.before, self.after, strict=True)))

    @cached_property
    def change(self) -> State:
        return State(*map(np.subtract, self.after, self.before))

    def earlier(self, values: Array, steps: int | Array = 1) -> Array:
        """The values [N, ...] as they were some steps before, or else in their episode's first step."""
        return values[np.arange(len(self)) - np.minimum(self.number - 1, steps)]


def _combine(function: Callable[[Sequence[Array]], Array], parts: Sequence[Any]) -> Any:
    """Apply a function to the corresponding arrays of several plays, states or dicts. States are float64."""
    if isinstance(parts[0], Play):
        return Play(*(_combine(function, [getattr(each, at.name) for each in parts]) for at in fields(Play)))
    if isinstance(parts[0], State):
        return State(*(np.asarray(function(arrays), float) for arrays in zip(*parts, strict=True)))
    if isinstance(parts[0], Mapping):
        return {name: function([each[name] for each in parts]) for name in parts[0]}
    return function(parts)


def play_episode(
    env: "VectorEnv | Spare", start: int | State, actions: Array, controller: Controller | None = None
) -> Play:
    """Play a vector of one environment until the episode ends or the actions [T, A] in [-1, 1] run out.

    `start` is the seed of a new episode, or the current state [1, ...] of one that has begun.
    """
    state, transitions = start if isinstance(start, State) else env.reset([start]), []
    for number, action in enumerate(actions, 1):
        if is_asked_to_stop():  # Nothing of this would be saved, so there is no reason to finish it.
            raise Abandoned
        if controller:
            action = controller(State(*(part[0] for part in state)), action)
        env.send(action[None])
        step = env.receive()
        transitions.append(Play.of(state, action[None], step.reached, np.array([number]), [step]))
        if step.terminated[0] or step.truncated[0]:
            break
        state = step.reached
    return replace(Play.join(transitions), is_steered=np.full(len(transitions), controller is not None))


def random_actions(spec: EnvSpec, seed: int, steps: int, hold: int = 1) -> Array:
    """[steps, A] actions in [-1, 1], each of which is repeated for `hold` steps."""
    return np.random.default_rng(seed).uniform(-1, 1, (steps, spec.action_size)).repeat(hold, 0)[:steps]


def resting_actions(spec: EnvSpec, steps: int) -> Array:
    """[steps, A] the action that is nearest to zero in the environment's own units."""
    return np.tile(np.clip(spec.unscale(np.zeros(spec.action_shape)), -1, 1), (steps, 1))


def gently(spec: EnvSpec, servos: Servos | None, start: State, actions: Array) -> Array:
    """Shrink actions [T, A] towards zero or, if they are joint targets, towards the posture at `start`."""
    zero = resting_actions(spec, 1)
    rest = servos.holding(start.observation) if servos else zero
    return np.clip(rest + GENTLE * np.clip(actions - zero, -1, 1), -1, 1)


def given_servos(spec: EnvSpec, overrides: TaskOverrides) -> Servos | None:
    if overrides.joint_targets:
        return Servos(tuple(overrides.joint_targets), spec.action_low, spec.action_high)
    return getattr(overrides.structure, "servos", None)


class Spare:
    """The instance that is probed, as a vector of one environment, and the findings about it so far.

    Attributes:
        instance: The environment as its author made it. `env` is the same inside herl's wrappers.
        is_gentle: Whether `send` shrinks every action. It does until a real robot has been ruled out.
        knows_rest: Whether the action that holds it still is known. If not, `send` refuses to move it.
    """

    description: Description
    spec: EnvSpec

    def __init__(self, id: str, instance: gymnasium.Env, overrides: TaskOverrides, may_be_real: bool) -> None:
        self.id, self.instance, self.env, self.overrides = id, instance, instance, overrides
        is_told = overrides.joint_targets is not None or getattr(overrides.structure, "servos", None)
        self.may_be_real, self.is_gentle, self.knows_rest = may_be_real, True, is_told or not may_be_real
        self.steps, self.resets, self.seconds = 0, 0, 0.0
        actions = "gentle random actions" if may_be_real else "random actions"
        self._notice = Notice(f"Probing {id} with {actions}. Ctrl-C stops it.")

    def adopt(self, description: Description) -> None:
        """Wrap the instance as this description says."""
        self.description, self.spec = description, description.spec
        self.env = description.blueprint.wrap(self.instance)

    def update(self, **facts: Any) -> None:
        self.description = replace(self.description, **facts)
        self.spec = self.description.spec

    def note(self, text: str, level: str = "ok") -> None:
        self.description = self.description.with_verdict(text, level)

    def raw_reset(self, env: gymnasium.Env, seed: int) -> tuple[Any, dict]:
        """Reset `instance` or `env`, and return its own observation and `info`."""
        self.resets += 1
        return reset(self.id, env, seed)

    def reset(self, seeds: Sequence[int]) -> State:
        self._start = stack([read_state(self.spec, self.raw_reset(self.env, seeds[0])[0])])
        return self._start

    def restrain(self, start: State, actions: Array) -> Array:
        """The actions [T, A] that are safe to take in the place of these."""
        require(not (self.may_be_real and self.spec.is_discrete), f"{self.id} {DISCRETE}")
        require(self.knows_rest, f"{self.id} {UNKNOWN_REST}")
        if self.is_gentle and not self.spec.is_discrete:
            return gently(self.spec, given_servos(self.spec, self.overrides), start, actions)
        return actions

    def send(self, actions: Array) -> None:
        self._action = self.spec.scale(self.restrain(self._start, actions))[0]

    def receive(self) -> Step:
        self._notice.print_if_due()
        begun = perf_counter()
        state, reward, terminated, truncated, info = take_step(self.spec, self.env, self._action)
        self.steps, self.seconds = self.steps + 1, self.seconds + perf_counter() - begun
        # The environment may reuse the dict and its arrays.
        info = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in info.items()}
        success = reports_success(info, self.overrides.success_key or ANY_SUCCESS)
        reached, flags = stack([state]), np.array([[terminated], [truncated], [success]])
        extras = {"info": np.array([info])}
        return Step(reached, reached, np.array([reward]), flags[0], flags[1], flags[2], extras)
