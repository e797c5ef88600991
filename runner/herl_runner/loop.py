"""The timed loop. It holds the arm by sending nothing, since a position servo keeps its last target."""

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


class Robot(Protocol):
    def get_observation(self) -> Mapping[str, Any]: ...

    def send_action(self, action: dict[str, float], /) -> Mapping[str, float] | None: ...


class RunnerError(RuntimeError):
    """The loop has stopped, and the arm holds its last targets."""


class Result(NamedTuple):
    distance: float
    """From the object, or else the tool, to the goal at the last reading, in metres."""
    held: int
    """In how many periods the arm was held for want of a good reading."""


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
        self._held = 0

    def go_home(self) -> None:
        """Move slowly to the pose in which training began. The way is straight in the joints' angles."""
        home, hinges, rate = self.policy.home, self.policy.hinges, self.policy.rate
        stride, at_home = min(HOME_SPEED / rate, self.max_step), 0

        def approach(_: Array) -> Array:
            way = home - self._targets
            return np.asarray(self._targets + way / max(1, np.abs(way).max() / stride))

        for step, (joints, targets) in enumerate(self._steps(approach, with_object=False)):
            at_home += np.allclose(targets, home, atol=1e-3)
            if self.dry_run or at_home > rate / 2:
                break
            lags = np.abs(joints - targets)[:hinges]
            if lags.max() > FROZEN_LEAD or step * stride > 2 * (self.policy.high - self.policy.low).max():
                break
        misses = np.abs(joints - home)[:hinges]
        if misses.max() > HOME_TOLERANCE and not self.dry_run:
            joint = self.policy.joints[np.abs(joints - targets)[:hinges].argmax()]
            raise RunnerError(f"{joint} does not follow its target. Is it blocked, or is its torque off?")

    def run(self, goal: Sequence[float], seconds: float | None = None) -> Result:
        """Act towards a point [3] in metres, by default for as long as an episode of training."""
        policy, point = self.policy, np.array(goal, float)
        if point.shape != (3,) or not policy.is_in_workspace(point):
            raise ValueError(f"The goal must be x, y and z in the workspace {policy.workspace}, not {goal}.")
        count = policy.steps if seconds is None else max(1, round(seconds * policy.rate))
        policy.reset()
        rows: list[tuple[Array, Array, int]] = []
        try:
            for observation, targets in self._steps(lambda seen: policy(seen, point), policy.has_object):
                rows.append((observation, targets, self._held))
                if len(rows) == count:
                    break
        finally:
            if self.log and rows:
                _save(self.log, rows, point)
        return Result(float(np.linalg.norm(policy.achieved(rows[-1][0]) - point)), self._held)

    def _steps(self, choose: Callable[[Array], Array], with_object: bool) -> Iterator[tuple[Array, Array]]:
        """In each period with a good reading, send `choose(observation)`. Yields that and what was sent."""
        due = last_good = self.clock.monotonic()
        self._held, steps = 0, 0
        while True:
            try:
                observation = self._read(with_object, is_first=steps == 0)
                if not steps:
                    self._begin_at(self._joints)
                self._send(choose(observation))
            # LeRobot raises ConnectionError for a lost packet, and TimeoutError for a late image.
            except (_Skip, ConnectionError, TimeoutError) as cause:
                self._held += 1
                if self.clock.monotonic() - last_good > self.patience:
                    raise RunnerError(f"The arm has been held for {self.patience:g} s: {cause}") from cause
            else:
                if self.dry_run and steps % round(self.policy.rate) == 0:
                    self._show(observation)
                last_good, steps = self.clock.monotonic(), steps + 1
                yield observation, self._targets
            finally:
                # After a delay, the loop does not hurry to catch up.
                due = max(due + 1 / self.policy.rate, self.clock.monotonic())
                self.clock.sleep(max(0, due - self.clock.monotonic()))

    def _read(self, with_object: bool, is_first: bool) -> Array:
        begun, message = self.clock.monotonic(), self.robot.get_observation() or {}
        joints, pose = self.units.from_robot(message), self._pose() if with_object else np.zeros(0)
        if lacking := [
            key for key, value in zip(self.units.keys, joints, strict=True) if not np.isfinite(value)
        ]:
            raise _Skip(
                f"the robot gives no {lacking[0]}, but {', '.join(message)}. Check the argument names."
            )
        if (age := self.clock.monotonic() - begun) > self.max_age:
            raise _Skip(f"a reading took {age:.2f} s, and max_age is {self.max_age:g}.")
        is_far = np.abs(joints - self._targets)[: self.policy.hinges].max() > FROZEN_LEAD
        if is_far and (joints == self._joints).all() and not (self.dry_run or is_first):
            raise _Skip("its readings do not change. Is it blocked, or is its torque off?")
        self._joints = joints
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
        """Keep the last targets if the arm is still near them. Otherwise they are where it is now."""
        inside = joints.clip(self.policy.low, self.policy.high)
        beyond = np.abs(joints - inside)
        if beyond.max() > self.max_step and not self.dry_run:
            raise RunnerError(
                f"{self.policy.joints[beyond.argmax()]} is {beyond.max():.2f} rad beyond its limits in the "
                "arm's file. Check unit, offsets and signs in a dry run, or move the joint inside by hand."
            )
        if not np.abs(joints - self._targets)[: self.policy.hinges].max() < FROZEN_LEAD:
            self._targets = inside if self.dry_run else joints

    def _send(self, wanted: Array) -> None:
        if not np.isfinite(wanted).all():
            raise RunnerError("The policy's targets are not finite. Export it again.")
        targets = wanted.clip(self._targets - self.max_step, self._targets + self.max_step)
        targets = targets.clip(self.policy.low, self.policy.high)
        if not self.dry_run:
            # The robot may have limits of its own, and returns what it really sent.
            sent = self.units.from_robot(self.robot.send_action(self.units.to_robot(targets)) or {})
            targets = np.where(np.isfinite(sent), sent, targets)
        self._targets = targets

    def _show(self, observation: Array) -> None:
        count, tool = len(self.policy.joints), self.policy.tool(observation)
        sent = ", ".join(f"{key} {value:.1f}" for key, value in self.units.to_robot(self._targets).items())
        seen = (
            f", the object at {observation[count : count + 3].round(3)} m" if observation[count:].size else ""
        )
        print(f"The joints are at {observation[:count].round(2)} rad, the tool at {tool.round(3)} m{seen}.")
        print(f"  It would send {sent}", flush=True)


def _save(folder: Path, rows: list[tuple[Array, Array, int]], goal: Array) -> None:
    """A hold begins a new episode, since no single step leads across it."""
    observations, actions, episodes = map(np.array, zip(*rows, strict=True))
    arrays: dict[str, Any] = {"observations": observations, "actions": actions, "episode_ids": episodes}
    with (folder / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.npz").open("xb") as file:
        np.savez(file, **arrays, desired_goals=np.tile(goal, (len(rows), 1)))
