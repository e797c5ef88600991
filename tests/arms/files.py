"""Variants of the arm that comes with herl, and a URDF as CAD programs write them."""

import numpy as np

from herl.envs.arm import ArmSettings

SMALL_ARM = ArmSettings().path.read_text()
JOINTS = ["waist", "shoulder", "elbow", "forearm_roll", "wrist_pitch", "wrist_roll"]


def between(text, first, last):
    return text[text.index(first) : text.index(last)]


FINGERS = between(SMALL_ARM, '<body name="left_finger"', "                </body>\n              </body>")
ACTUATORS = between(SMALL_ARM, "<actuator>", "</mujoco>")
FINGER_SERVOS = between(SMALL_ARM, '<position joint="left_finger"', "</actuator>")
WITHOUT_GRIPPER = {FINGERS: '<geom fromto="0 0 0 0 0 0.06" size="0.006"/>', FINGER_SERVOS: ""}


def edited(folder, changes):
    text = SMALL_ARM
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "arm.xml").write_text(text)
    return str(folder / "arm.xml")


def write_boxes(file, *boxes):
    """An OBJ file of boxes, each given by its least and its greatest corner."""
    quads = np.array([[1, 2, 4, 3], [5, 7, 8, 6], [1, 5, 6, 2], [3, 4, 8, 7], [1, 3, 7, 5], [2, 6, 8, 4]])
    lines = []
    for number, (low, high) in enumerate(boxes):
        xs, ys, zs = zip(low, high, strict=True)
        lines += [f"v {x} {y} {z}" for x in xs for y in ys for z in zs]
        lines += [f"f {a} {b} {c}\nf {a} {c} {d}" for a, b, c, d in quads + 8 * number]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(lines) + "\n")


def write_urdf(folder):
    """Five hinges and one jaw, without actuators. The fixed finger is an L, whose hull fills the gripper."""
    palm, finger = ((-0.03, -0.01, 0), (0.04, 0.01, 0.012)), ((-0.03, -0.01, 0.012), (-0.022, 0.01, 0.08))
    write_boxes(folder / "desk_arm" / "meshes" / "hand.obj", palm, finger)

    def link(name, shape, z=0.0):
        inertia = '<inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/>'
        inertial = f'<inertial><origin xyz="0 0 {z}"/><mass value="0.08"/>{inertia}</inertial>'
        collision = f'<collision><origin xyz="0 0 {z}"/><geometry>{shape}</geometry></collision>'
        return f'<link name="{name}">{inertial}{collision}</link>'

    def bar(name, length, width=0.02):
        return link(name, f'<box size="{width} 0.02 {length}"/>', length / 2)

    def hinge(name, parent, child, place, axis, lower=-2.2, upper=2.2):
        ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{place}"/><axis xyz="{axis}"/>'
        limit = f'<limit lower="{lower}" upper="{upper}" effort="4" velocity="5"/>'
        return f'<joint name="{name}" type="revolute">{ends}{limit}</joint>'

    parts = [
        *(bar("base", 0.04), bar("turret", 0.05), bar("upper", 0.17), bar("fore", 0.17), bar("wrist", 0.03)),
        link("hand", '<mesh filename="package://desk_arm/meshes/hand.obj"/>'),
        bar("jaw", 0.065, width=0.008),
        hinge("pan", "base", "turret", "0 0 0.04", "0 0 1"),
        hinge("lift", "turret", "upper", "0 0 0.05", "0 1 0"),
        hinge("elbow", "upper", "fore", "0 0 0.17", "0 1 0"),
        hinge("flex", "fore", "wrist", "0 0 0.17", "0 1 0"),
        hinge("roll", "wrist", "hand", "0 0 0.04", "0 0 1"),
        hinge("grip", "hand", "jaw", "0.004 0 0.015", "0 1 0", lower=-0.3, upper=1.0),
    ]
    file = folder / "desk_arm" / "urdf" / "arm.urdf"
    file.parent.mkdir()
    file.write_text(f'<robot name="desk_arm">{"".join(parts)}</robot>')
    return str(file)
