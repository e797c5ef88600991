"""`Arm-v0`: reaching, pushing and picking with any arm, from its MJCF or URDF file.

`loading.py` reads and repairs the file. `anatomy.py` finds the arm, `hand.py` measures its gripper, and
`workspace.py` finds what it can reach. `scene.py` puts these together, and `env.py` plays the episodes.
This file holds their settings, and does not import MuJoCo.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Interval

from herl.core import Positive, user_path

ARM_ID = "Arm-v0"
Coordinate = Annotated[float, Interval(ge=-1000, le=1000)]
Region = tuple[Coordinate, Coordinate, Coordinate, Coordinate]


@dataclass(frozen=True)
class ArmSettings:
    """The arguments of `Arm-v0`, and the keys under `arm`. Where one is None, herl finds it. Units are SI."""

    file: str | None = None
    """The arm's MJCF or URDF file. By default, a small arm that comes with herl. See docs/arms.md."""
    task: Literal["reach", "push", "pick_and_place"] = "pick_and_place"
    """Bring the tool to a point, or the object to a point on the table, or to one that may be in the air."""
    control_rate: Annotated[float, Interval(ge=5, le=200)] = 30.0
    """Actions a second."""
    camera: Annotated[int, Interval(ge=16, le=512)] | None = None
    """Show the policy an image with this many pixels a side, and the object's pose only to training."""
    object_size: Positive | None = None
    """The side of the cube. By default, half the gripper's opening, and at most 6% of the arm's reach."""
    object_mass: Positive | None = None
    """By default, that of a cube of water, and at least 30 g."""
    object_mesh: str | None = None
    """An STL or OBJ file to use in place of the cube. Its longest side is scaled to `object_size`."""
    region: Region | None = None
    """Where the object starts: [least x, least y, greatest x, greatest y]. By default, five objects wide."""
    goal_region: Region | None = None
    """Where the goals lie, likewise. By default, in `region`."""
    goal_height: Positive | None = None
    """How far the highest goal of a reach or a pick lies above the lowest. By default, three objects high."""
    table_height: Coordinate | None = None
    """By default, the height of the arm's base."""
    joints: list[str] | None = None
    """The names of the arm's joints, from the base on. Any joints beyond the last are the gripper's."""
    tool_point: tuple[Coordinate, Coordinate, Coordinate] | None = None
    """The point that grasps, pushes or reaches, in the frame of the body that the arm's last joint moves."""
    home: list[Coordinate] | None = None
    """The angles of the arm's joints at which episodes begin."""
    pads: bool = True
    """Give the fingers firm contacts, and cut their concave meshes into slices. A hull would hold nothing."""
    gravity_compensation: bool = True
    """Let the joints carry the arm's own weight, as the controllers of most large arms do."""

    @property
    def path(self) -> Path:
        return user_path(self.file or Path(__file__).with_name("small_arm.xml")).absolute()
