"""The timed loop. It holds the arm by sending nothing, since a position servo keeps its last target."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from herl_runner.arm import ArmPolicy, Array
from herl_runner.units import Units

HOME_SPEED = 0.5
"""Radians a second on the way home."""
HOME_TOLERANCE = 0.15
"""A joint that ends this many radians from home is blocked, or has the wrong sign."""
FROZEN_LEAD = 0.3
"""A reading that repeats to the last digit, while a joint is this many radians from its target, is stale."""
BLOCKED = "Either its torque is off, or it is blocked and still pushing: then cut the power."


class Robot(Protocol):
    def get_observation(self) -> Mapping[str, Any]: ...

    def send_action(self, action: dict[str, float], /) -> Mapping[str, float] | None: ...


class RunnerError(RuntimeError):
    """The loop has stopped, and the arm holds its last targets."""


class Result(NamedTuple):
    distance: float
    """From the object, or else the tool, to the goal at the last reading, in metres."""
    held: int
    """How often the arm was held, because a reading was bad or slow."""


class _Skip(Exception):
    """Hold the arm for this period. The message says why."""


class Runner:
    """Drives `robot` with the policy in the ONNX file.

    Args:
        unit: The robot's: "degrees", "percent" for LeRobot's -100 to 100, or "radians".
        object_pose: Returns the object's x, y and z in metres and its quaternion (w, x, y, z), in the world
            frame of the arm's file. It returns None when it has no fresh pose.
        offsets: By joint, what the robot reads where it should read 0.
        signs: -1 for each joint that turns the other way than in the arm's file.
        names: The robot's name for each joint that the arm's file calls otherwise.
        max_speed: No target changes faster, in radians a second. The default is 6 degrees a step at 30 Hz.
        max_age: A reading that takes more seconds than this is thrown away.
        patience: After this many seconds without a good reading, `RunnerError` is raised.
        dry_run: Read the robot and print what would be sent, but send nothing.
        log: A folder, which gets a file for each call of `run`.
        clock: Has `monotonic` and `sleep`. A simulation can give its own.
    """

    def __init__(
        self,
        file: str | Path,
        robot: Robot,
        *,
        unit: str,
        object_pose: Callable[[], Sequence[float] | None] | None = None,
        offsets: Mapping[str, float] | None = None,
        signs: Mapping[str, int] | None = None,
        names: Mapping[str, str] | None = None,
        max_speed: float = math.pi,
        max_age: float = 0.1,
        patience: float = 1.0,
        dry_run: bool = False,
        log: str | Path | None = None,
        clock: Any = time,
    ) -> None:
        self.policy, self.robot, self.object_pose = ArmPolicy(file), robot, object_pose
        self.units = Units(self.policy, unit, offsets or {}, signs or {}, names or {})
        if self.policy.has_object and not object_pose:
            raise ValueError("This policy moves an object. Give object_pose, a function that finds it.")
        if not all(0 < each < math.inf for each in (max_speed, max_age, patience)):
            raise ValueError("max_speed, max_age and patience must be numbers above 0.")
        self.max_step, self.max_age, self.patience = max_speed / self.policy.rate, max_age, patience
        self.dry_run, self.clock, self.log = dry_run, clock, None if log is None or dry_run else Path(log)
        if self.log:
            self.log.mkdir(parents=True, exist_ok=True)
        self._targets = self._joints = np.full(len(self.policy.joints), np.nan)
        self._held, self._due = 0, -math.inf

    def go_home(self) -> None:
        """Move slowly to the pose in which training began. The way is straight in the joints' angles."""
        home, hinges, rate = self.policy.home, self.policy.hinges, self.policy.rate
        stride, at_home = min(HOME_SPEED / rate, self.max_step), 0
        most_steps = 2 * (self.policy.high - self.policy.low).max() / stride + rate
        for step, seen in enumerate(self._steps(lambda _: _towards(self._targets, home, stride), False)):
            if seen is None and not self.dry_run:
                continue
            at_home += np.allclose(self._targets, home, atol=1e-3)
            lags = np.abs(self._joints - self._targets)[:hinges]
            if self.dry_run or at_home > rate / 2 or lags.max() > FROZEN_LEAD or step > most_steps:
                break
        if not self.dry_run and np.abs(self._joints - home)[:hinges].max() > HOME_TOLERANCE:
            raise RunnerError(f"{self.policy.joints[lags.argmax()]} does not follow its target. {BLOCKED}")

    def run(self, goal: Sequence[float], seconds: float | None = None) -> Result:
        """Act towards a point [3] in metres, by default for as long as an episode of training."""
        policy, point = self.policy, np.array(goal, float)
        if point.shape != (3,) or not policy.is_in_workspace(point):
            raise ValueError(f"The goal must be x, y and z in the workspace {policy.workspace}, not {goal}.")
        count = policy.steps if seconds is None else max(1, round(seconds * policy.rate))
        policy.reset()
        rows: list[tuple[Array, Array, int]] = []
        try:
            for period, seen in enumerate(self._steps(lambda now: policy(now, point), policy.has_object), 1):
                rows += [] if seen is None else [(seen, self._targets, self._held)]
                if (period if self.dry_run else len(rows)) == count:
                    break
        finally:
            if self.log and rows:
                _save(self.log, rows, point)
        distance = np.linalg.norm(policy.achieved(rows[-1][0]) - point) if rows else math.nan
        return Result(float(distance), self._held)

    def _steps(self, choose: Callable[[Array], Array], with_object: bool) -> Iterator[Array | None]:
        """In each period, send `choose(observation)` and yield the observation, or hold and yield None."""
        period, self._held, has_begun, cause = 1 / self.policy.rate, 0, False, ""
        last_good = max(self.clock.monotonic(), self._due) - period
        for number in itertools.count():
            # After a delay, the loop does not hurry to catch up.
            self.clock.sleep(max(0, self._due - self.clock.monotonic()))
            now = self.clock.monotonic()
            self._due = (self._due if now < self._due + period / 10 else now) + period
            observation, was_held, cause = None, bool(cause), ""
            try:
                seen = self._read(with_object, is_first=not has_begun)
                if not has_begun:
                    self._begin_at(self._joints)
                wanted = choose(seen)
                # A late command must not be followed by the next at once.
                self.clock.sleep(max(0, last_good + period / 2 - self.clock.monotonic()))
                self._send(wanted)
                observation, has_begun = seen, True
            # LeRobot raises ConnectionError for a lost packet, and TimeoutError for a late image.
            except (_Skip, ConnectionError, TimeoutError) as error:
                self._held, cause = self._held + 1, str(error) or repr(error)
            waited = self.clock.monotonic() - last_good
            if not cause:
                # A slow reading has held the arm as a bad one would.
                self._held += waited > 1.5 * period and not was_held
                last_good = self.clock.monotonic()
            if self.dry_run and number % round(self.policy.rate) == 0:
                self._show(observation, cause)
            if cause and waited > self.patience and not self.dry_run:
                raise RunnerError(f"The arm has been held for {self.patience:g} s: {cause}")
            yield observation

    def _read(self, with_object: bool, is_first: bool) -> Array:
        begun, message = self.clock.monotonic(), self.robot.get_observation() or {}
        joints, before = self.units.from_robot(message), self._joints
        for index in np.flatnonzero(~np.isfinite(joints))[:1]:
            given = ", ".join(message) or "nothing"
            raise _Skip(
                f"the robot gives no {self.units.keys[index]}, but {given}. Check the argument names."
            )
        self._joints = joints
        pose = self._pose() if with_object else np.zeros(0)
        if (age := self.clock.monotonic() - begun) > self.max_age:
            raise _Skip(f"a reading took {age:.2f} s, and max_age is {self.max_age:g}.")
        is_far = np.abs(joints - self._targets)[: self.policy.hinges].max() > FROZEN_LEAD
        if is_far and (joints == before).all() and not (self.dry_run or is_first):
            raise _Skip(f"its readings do not change. {BLOCKED}")
        return np.append(joints, pose)

    def _pose(self) -> Array:
        assert self.object_pose
        found = self.object_pose()
        if found is None or not np.isfinite(pose := np.array(found, float)).all():
            raise _Skip("object_pose finds no object.")
        if pose.shape != (7,) or not 0.9 < np.linalg.norm(pose[3:]) < 1.1:
            raise ValueError(
                f"object_pose must give x, y, z and a unit quaternion (w, x, y, z), not {found}."
            )
        if not self.policy.is_in_workspace(pose[:3]):
            raise _Skip(
                f"the object is at {pose[:3].round(3)}, and the workspace goes {self.policy.workspace}."
            )
        return np.append(pose[:3], pose[3:] / np.linalg.norm(pose[3:]))

    def _begin_at(self, joints: Array) -> None:
        """A joint that is more than a step from its last target starts from where it is now."""
        beyond = np.abs(joints - joints.clip(self.policy.low, self.policy.high))
        if beyond.max() > self.max_step and not self.dry_run:
            raise RunnerError(
                f"{self.policy.joints[beyond.argmax()]} is {beyond.max():.2f} rad beyond its limits in the "
                "arm's file. Check unit, offsets and signs in a dry run, or move the joint inside by hand."
            )
        self._targets = np.where(np.abs(joints - self._targets) <= self.max_step, self._targets, joints)

    def _send(self, wanted: Array) -> None:
        if not np.isfinite(wanted).all():
            raise RunnerError("The policy's targets are not finite. Export it again.")
        targets = _towards(self._targets, wanted.clip(self.policy.low, self.policy.high), self.max_step)
        targets = targets.clip(self.policy.low, self.policy.high)
        if not self.dry_run:
            # The robot may have limits of its own, and returns what it really sent.
            sent = self.units.from_robot(self.robot.send_action(self.units.to_robot(targets)) or {})
            targets = np.where(np.isfinite(sent), sent, targets)
        self._targets = targets

    def _show(self, observation: Array | None, cause: str) -> None:
        def as_text(values: Array) -> str:
            return ", ".join(f"{key} {value:.1f}" for key, value in self.units.to_robot(values).items())

        joints, tool = self._joints.round(2), self.policy.tool(self._joints).round(3)
        lines = [
            f"The robot reads {as_text(self._joints)}.",
            f"That is {joints} rad, with the tool at {tool} m.",
        ]
        if observation is not None and len(observation) > len(self._joints):
            lines += [f"The object is at {observation[-7:-4].round(3)} m."]
        lines += [f"It would hold: {cause}" if cause else f"It would send {as_text(self._targets)}."]
        print("\n  ".join(lines), flush=True)


def _towards(start: Array, end: Array, most: float) -> Array:
    """A step on the straight way, so that a limit on one joint does not bend the path of the tool."""
    return np.asarray(start + (end - start) / max(1, np.abs(end - start).max() / most))


def _save(folder: Path, rows: list[tuple[Array, Array, int]], goal: Array) -> None:
    """A hold begins a new episode, since no single step leads across it."""
    observations, actions, episodes = map(np.array, zip(*rows, strict=True))
    arrays: dict[str, Any] = {"observations": observations, "actions": actions, "episode_ids": episodes}
    with (folder / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.npz").open("xb") as file:
        np.savez(file, **arrays, desired_goals=np.tile(goal, (len(rows), 1)))
