"""Recorded episodes, for `dataset=` and for `demonstrations`. This file holds their settings.

formats     a file, a folder or a Minari id -> `Table`s of named arrays
table       which of those arrays is the observation, the action and so on
rows        tables with any axes or padding -> one row for each action, in the order of time
ends        where the episodes in those rows end
reading     all of these together -> a `Log`, whose episodes are as they were recorded
arm         a `Log` of joint angles -> one in the units of an arm's scene, with goals
fitting     a `Log` and an environment -> checked episodes, as the replay stores them
describing  a `Log` alone -> the description that an environment would have given
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class LogSettings:
    """The keys under `columns`, which say how to read a log. Where one is None, herl finds it out."""

    observation: list[str | int] | None = None
    """Its columns, arrays or joints, in order. `*` matches any text."""
    action: list[str | int] | None = None
    """Likewise for the action."""
    achieved_goal: list[str | int] | None = None
    """Likewise for the achieved goal, if the log has one."""
    desired_goal: list[str | int] | None = None
    """Likewise for the desired goal, if the log has one."""
    episode: str | int | None = None
    """The column with each row's episode or with a flag on its last row, or the rows in each episode."""
    axes: Literal["rows", "episodes_steps", "steps_copies"] | None = None
    """What the leading axes of the arrays count."""
    crashes: bool = True
    """Whether a termination without a reward is a crash. If not, it only ends the recording."""
    unit: Literal["radians", "degrees", "percent"] | None = None
    """The unit of an arm's joints. `percent` is LeRobot's -100 to 100."""
