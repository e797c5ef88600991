"""Running a policy of `herl train env=arm` on a real arm. docs/hardware.md is the guide.

arm    the exported file: its network, and what it says about the arm
units  the robot's numbers <-> the radians and metres of the arm's file
loop   the timed loop, with its limits and its log
"""

from herl_runner.loop import Result, Runner, RunnerError

__all__ = ["Result", "Runner", "RunnerError"]
