"""Reading an arm's file, and supplying what a simulation needs and the file lacks.

A repair changes a `mujoco.MjSpec`, and yields a line that tells the user of it.
"""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from herl.core import Array, InputError, require
from herl.envs.arm import ArmSettings
from herl.envs.arm.anatomy import Anatomy, driven_joint, is_servo, mesh_of, pose_of, posed
from herl.envs.arm.hand import Hand

FIRM = {"solref": [0.01, 1], "solimp": [0.9, 0.999, 0.002, 0.5, 2]}
"""A lighter body has softer contacts. With MuJoCo's defaults, a gripper sinks into a small cube."""
GIVE = 0.05
"""An added servo reaches its torque limit at an error of this many radians."""
FASTEST = 60.0
"""An added servo's joint gets the rotor inertia that keeps its natural frequency below this, in rad/s."""
LONGEST_SUBSTEP, SLICES, MESH = 0.005, 6, mujoco.mjtGeom.mjGEOM_MESH


def read(file: Path) -> mujoco.MjSpec:
    require(file.is_file(), f"There is no file {file}. Set arm.file to an arm's MJCF or URDF file.")
    try:
        # MuJoCo is less strict about comments and declarations than Python's parser is.
        text = file.read_text("utf-8", "replace")
        root = ElementTree.fromstring(re.sub(r"(?s)<!--.*?-->|<\?.*?\?>", "", text))
        advice = f"{file} is a xacro template. Make a URDF of it first: xacro {file.name} > arm.urdf"
        require(not any("xacro" in each.tag for each in root.iter()), advice)
        spec = mujoco.MjSpec.from_file(str(file))
    except (ElementTree.ParseError, ValueError) as error:
        fix = "Mend that. It must be UTF-8, and its name must end in .xml or .urdf"
        raise InputError(f"{file} does not load as MJCF or URDF: {_one_line(error)}. {fix}.") from None
    # Bodies and shapes must keep their identity, and files from CAD programs often have impossible inertias.
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    spec.compiler.balanceinertia, spec.compiler.boundmass, spec.compiler.boundinertia = True, 1e-4, 1e-9
    for mesh in spec.meshes:
        if mesh.file:
            mesh.file = str(_find_mesh(file, Path(mesh.compiler.meshdir), mesh.file))
    for joint in root.iterfind("joint[mimic]"):
        mimic = joint.findall("mimic")[0].attrib
        factors = [float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), *[0] * 9]
        names = {"name1": joint.get("name"), "name2": mimic["joint"]}
        spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, data=factors, **names, **FIRM)
    for kind, elements in {"joint": spec.joints, "body": spec.bodies, "shape": spec.geoms}.items():
        for index, element in enumerate(elements):
            element.name = element.name or f"{kind} {index}"
    # These may refer to parts that the scene will not have.
    for each in (*spec.keys, *spec.sensors, *spec.lights, *spec.cameras):
        spec.delete(each)
    return spec


def _find_mesh(file: Path, folder: Path, name: str) -> Path:
    """A ROS path names a package that may lie in any folder above the file, so each tail of it is tried."""
    path = Path(name.replace("\\", "/").split("://")[-1])
    tails = [Path(*path.parts[first:]) for first in range(len(path.parts))]
    places = [place / tail for tail in tails for place in (file.parent / folder, *file.parents[:4])]
    if found := next(filter(Path.is_file, places), None):
        return found
    raise InputError(f"{file} needs the mesh {name}, which is missing. Copy it to {places[0].parent}.")


def compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot build the arm: {_one_line(error)}. Mend that in its file.") from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).removeprefix("Error: ").split()).rstrip(".")


def keep_only(spec: mujoco.MjSpec, arm: Anatomy) -> Iterator[str]:
    """Remove whatever else could move, and any floor, since the scene gets its own."""
    model, joints = arm.model, arm.joints + arm.fingers
    names = {model.joint(each).name for each in joints}
    others = [each.name for each in spec.joints if each.name not in names]
    for actuator in list(spec.actuators):
        if driven_joint(model, actuator.id) not in joints:
            spec.delete(actuator)
    for name in others:
        for joint in [each for each in spec.joints if each.name == name]:
            is_needed = any(each.name in names for each in joint.parent.find_all("joint"))
            spec.delete(joint if is_needed else joint.parent)
    for body in [each for each in spec.bodies if each.mocap and not each.find_all("joint")]:
        spec.delete(body)
    for geom in [each for each in spec.geoms if each.type == mujoco.mjtGeom.mjGEOM_PLANE]:
        spec.delete(geom)
    shapes = {each.name for each in spec.geoms}
    for pair in [each for each in spec.pairs if not {each.geomname1, each.geomname2} <= shapes]:
        spec.delete(pair)
    if others:
        yield f"left out the joints {', '.join(others)}, which are not the arm's (arm.joints)"


def add_servos(spec: mujoco.MjSpec, arm: Anatomy) -> Iterator[str]:
    """Give a position servo to each joint that needs one. It keeps the torque limit of the file's motor."""
    model = arm.model
    actuators = {driven_joint(model, each.id): each for each in spec.actuators}
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT].tolist()
    fingers = [at for at in arm.fingers if at in actuators] or sorted(set(arm.fingers) - set(followers))
    servos = [joint for joint, actuator in actuators.items() if is_servo(model, actuator.id)]
    lacking = [joint for joint in (*arm.joints, *fingers) if joint not in servos]
    weight = 9.81 * model.body_subtreemass[model.jnt_bodyid[arm.joints[0]]]
    for index in lacking:
        joint, limits = spec.joint(model.joint(index).name), [model.jnt_actfrcrange[index, 1]]
        if index in actuators:
            motor = model.actuator(actuators[index].id)
            forces = [motor.forcerange[1], motor.ctrlrange[1] * motor.gainprm[0]]
            limits += [abs(motor.gear[0] * force) for force in forces]
        is_slide = joint.type == mujoco.mjtJoint.mjJNT_SLIDE
        # Enough to hold the whole arm out straight, twice over.
        ample = weight * (1 if is_slide else arm.reach)
        limit = min([each for each in limits if each > 0], default=ample)
        gain = min(limit, 2 * ample) / (np.ptp(model.jnt_range[index]) / 4 if is_slide else GIVE)
        joint.armature = max(joint.armature, gain / FASTEST**2)
        servo = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrllimited=False)
        servo.set_to_position(gain, dampratio=1)
        servo.forcerange, servo.forcelimited, servo.gear[0] = [-limit, limit], True, 1
    for index in set(lacking) & set(actuators):
        spec.delete(actuators[index])
    if lacking:
        yield f"added position servos to {', '.join(model.joint(each).name for each in lacking)}"


def set_physics(spec: mujoco.MjSpec, settings: ArmSettings) -> Iterator[str]:
    option, seconds = spec.option, 1 / settings.control_rate
    option.timestep = seconds / math.ceil(seconds / LONGEST_SUBSTEP)
    # With MuJoCo's default friction, a held object creeps out of the fingers.
    option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 2
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # Files for GPUs often cut the solver short, which flings a light object across the table.
    option.iterations, option.ls_iterations = 100, 50
    yield f"the physics takes steps of {1000 * option.timestep:.2g} ms, with elliptic friction cones"
    if settings.gravity_compensation:
        for body in spec.bodies[1:]:
            body.gravcomp = 1
        yield "the joints carry the arm's own weight (arm.gravity_compensation)"


def add_pads(spec: mujoco.MjSpec, hand: Hand) -> Iterator[str]:
    """Make a gripper's contacts firm, and slice its concave meshes across the way that it points."""
    model, data, sliced = hand.arm.model, hand.states[0], []
    pointing = pose_of(data, hand.arm.hand)[:3, :3] @ hand.pointing
    # Once a shape has been added, MuJoCo finds the wrong one for a name.
    geoms = {index: spec.geom(model.geom(index).name) for index in hand.geoms if hand.can_grasp}
    for index, geom in geoms.items():
        geom.solref, geom.solimp = FIRM.values()
        if model.geom_type[index] != MESH:
            continue
        vertices, faces = mesh_of(model, index)
        if abs(np.linalg.det(vertices[faces]).sum()) / 6 > 0.7 * ConvexHull(vertices).volume:
            continue
        depths = vertices @ (pointing @ data.geom_xmat[index].reshape(3, 3))
        for number, bounds in enumerate(pairwise(np.linspace(depths.min(), depths.max(), SLICES + 1))):
            points = _between(vertices, faces, depths, *bounds).ravel()
            mesh = spec.add_mesh(name=f"pad {index} {number}", uservert=points, scale=[1] * 3, maxhullvert=24)
            place = {"pos": model.geom_pos[index], "quat": model.geom_quat[index], "meshname": mesh.name}
            geom.parent.add_geom(type=MESH, mass=0, group=4, contype=1, conaffinity=1, **place, **FIRM)
        geom.contype = geom.conaffinity = 0
        sliced.append(geom.meshname)
    if sliced:
        yield f"cut the concave meshes {', '.join(dict.fromkeys(sliced))} into convex pads (arm.pads)"


def _between(vertices: Array, faces: Array, depths: Array, low: float, high: float) -> Array:
    """[..., 3] the corners of the part of a mesh whose depth lies between two bounds."""
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    points = [vertices[(low <= depths) & (depths <= high)]]
    for bound in low, high:
        crosses = (depths[starts] < bound) & (bound < depths[ends])
        first, second = starts[crosses], ends[crosses]
        share = (bound - depths[first]) / (depths[second] - depths[first])
        points.append(vertices[first] + share[:, None] * (vertices[second] - vertices[first]))
    return np.concatenate(points)


def mesh_points(file: Path) -> Array:
    """[V, 3] the vertices of an object's mesh, along the axes of its file."""
    require(file.is_file(), f"There is no file {file}. Set arm.object_mesh to an STL or OBJ file.")
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(type=MESH, meshname=spec.add_mesh(name="object", file=str(file.absolute())).name)
    model = compiled(spec)
    return mesh_of(model, 0)[0] @ posed(model).geom_xmat[0].reshape(3, 3).T
