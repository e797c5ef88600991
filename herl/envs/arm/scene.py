"""An arm at a table, with an object, a region that it can reach and a home pose above that region."""

import math
from collections import Counter
from itertools import combinations, product
from pathlib import Path

import mujoco
import numpy as np

from herl.core.types import Array
from herl.envs.arm import ArmSettings, loading
from herl.envs.arm.anatomy import (
    OPENINGS,
    Anatomy,
    Hand,
    colliding_geoms,
    control_for,
    mesh_of,
    pose_of,
    posed,
)
from herl.errors import require
from herl.structure import Arm, Servos, TaskStructure
from herl.tool import Kinematics

OWN_ARM = Path(__file__).with_name("small_arm.xml")
LONGEST_SUBSTEP = 0.005
REGION_WIDTH, GOAL_HEIGHT, HOME_HEIGHT, TOLERANCE, CLEARANCE = 5, 3, 2.5, 0.8, 0.2
"""In units of the object's size. The clearance is that between the fingertips and the table."""
EVERYTHING = {"contype": 0xFFFF, "conaffinity": 0xFFFF}


class Scene:
    """The model of a task, and what its episodes and its recipe need to know.

    Attributes:
        findings: Lines for the user about what was found and repaired.
        size: The object's size, which scales the task.
        rest: The height of the object's centre when it lies on the table.
        region: [2, 2] the least and the greatest x and y at which the object starts.
        start: [nq] the model's positions at home.
        addresses: [A] where those hold the arm's joints, and then the gripper's.
        controls: [A + 1, nu] the controls are `[*targets, 1] @ controls`.
    """

    def __init__(self, settings: ArmSettings) -> None:
        self.settings, self.findings = settings, list[str]()
        self.has_object, self.grasps = settings.task != "reach", settings.task == "pick_and_place"
        self._spec = spec = loading.read(Path(settings.file or OWN_ARM).expanduser().absolute())
        arm = Anatomy.of(loading.compiled(spec), settings.joints)
        self._names = [arm.model.joint(each).name for each in arm.joints]
        self.findings.append(f"the arm's joints are {', '.join(self._names)} (arm.joints)")
        self.findings += loading.keep_only(spec, arm.model, arm.joints + arm.fingers)
        self.findings += loading.add_servos(spec, self._compile())
        self._set_physics()
        hand = Hand(self._compile())
        self._fit_the_tool(hand)
        self._add_table_and_object()
        arm = self._compile()
        self._find_home(arm, hand)
        self.model = self._compile().model
        self._connect(arm, hand)

    def _compile(self) -> Anatomy:
        return Anatomy.of(loading.compiled(self._spec), self._names)

    def _set_physics(self) -> None:
        option, seconds = self._spec.option, 1 / self.settings.control_rate
        self.substeps = math.ceil(seconds / LONGEST_SUBSTEP)
        option.timestep, option.integrator = seconds / self.substeps, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        # With MuJoCo's default friction, a held object creeps out of the fingers.
        option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
        # Files for GPUs often cut the solver short, which flings a light object across the table.
        option.iterations, option.ls_iterations = 100, 50
        if self.settings.gravity_compensation:
            for body in self._spec.bodies[1:]:
                body.gravcomp = 1
            self.findings.append("the joints carry the arm's own weight (arm.gravity_compensation)")

    def _fit_the_tool(self, hand: Hand) -> None:
        """Choose the object's size, how far the gripper opens for it, and the tool's point."""
        settings, arm, widest = self.settings, hand.arm, hand.gaps.max()
        fingers = ", ".join(arm.model.joint(each).name for each in arm.fingers)
        require(
            fingers or not self.grasps,
            f"The arm has no gripper, since no joint lies beyond {self._names[-1]}. Set arm.task=push or "
            "arm.task=reach. If that joint is a jaw, name only the ones before it in arm.joints.",
        )
        require(
            widest > 0.01 * arm.reach or not self.grasps,
            f"The gripper ({fingers}) can hold nothing, because it has no two fingertips that move apart. "
            "Give each finger a shape that collides, or correct arm.joints.",
        )
        largest = min(0.06 * arm.reach, widest / 2 if widest > 0.01 * arm.reach else np.inf)
        self.size = settings.object_size or float(f"{largest:.2g}")
        require(
            self.size < widest or not self.grasps,
            f"The gripper opens to {widest:.3g} m, so it cannot hold the object. Lower arm.object_size.",
        )
        self._opening = hand.opening_for(self.size) if self.grasps else 0
        self._tool = hand.frame(self.size, self._opening)
        if settings.tool_point:
            self._tool[:3, 3] = settings.tool_point
        self._clearance = (
            hand.depth(self._opening) - self._tool[:3, 3] @ hand.pointing + CLEARANCE * self.size
        )
        body = self._spec.body(arm.model.body(arm.hand).name)
        body.add_site(name="herl_tool", pos=self._tool[:3, 3], size=[self.size / 8] * 3, group=5)
        gripper = f"the gripper ({fingers}) opens to {widest:.3g} m" if fingers else "there is no gripper"
        self.findings.append(
            f"{gripper}, and the tool is at {_text(self._tool[:3, 3])} in {body.name} (arm.tool_point)"
        )
        bodies = {
            arm.model.body(arm.model.geom_bodyid[at]).name for at in colliding_geoms(arm.model, arm.hand)
        }
        for first, second in combinations(sorted(bodies), 2):
            self._spec.add_exclude(bodyname1=first, bodyname2=second)
        if fingers and settings.pads:
            pointing = pose_of(hand.closed, arm.hand)[:3, :3] @ hand.pointing
            self.findings += loading.add_pads(self._spec, arm, hand.closed, pointing)
        base = arm.model.body_parentid[arm.model.jnt_bodyid[arm.joints[0]]]
        self.table = (
            posed(arm.model).xpos[base, 2] if settings.table_height is None else settings.table_height
        )

    def _add_table_and_object(self) -> None:
        spec, world, settings, kinds = self._spec, self._spec.worldbody, self.settings, mujoco.mjtGeom
        world.add_light(
            pos=[0, 0, self.table + 3], dir=[-0.2, 0.3, -1], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        )
        # With more friction than this, a pushed cube tips over.
        table = {
            "type": kinds.mjGEOM_PLANE,
            "size": [0, 0, 1],
            "friction": [0.5, 0.005, 0.0001],
            "priority": 1,
        }
        world.add_geom(
            name="herl_table",
            pos=[0, 0, self.table],
            rgba=[0.5, 0.55, 0.6, 1],
            **table,
            **EVERYTHING,
            solref=loading.FIRM["solref"],
        )
        marker = {"size": [self.size / 3] * 3, "rgba": [0.9, 0.1, 0.1, 0.7], "group": 0}
        world.add_body(name="herl_goal", mocap=True).add_site(type=kinds.mjGEOM_SPHERE, **marker)
        self.rest = self.table + self.size / 2
        if not self.has_object:
            self.rest = self.table + self._clearance
            return
        shape = {"type": kinds.mjGEOM_BOX, "size": [self.size / 2] * 3}
        if settings.object_mesh:
            points = _mesh_points(Path(settings.object_mesh).expanduser().absolute())
            points = (points - (points.min(0) + points.max(0)) / 2) * self.size / np.ptp(points, axis=0).max()
            spec.add_mesh(name="herl_object", uservert=points.ravel(), maxhullvert=64).scale = [1, 1, 1]
            shape, self.rest = (
                {"type": kinds.mjGEOM_MESH, "meshname": "herl_object"},
                self.table - points[:, 2].min(),
            )
        body = world.add_body(name="herl_object", pos=[0, 0, self.table - 1])
        body.add_freejoint(name="herl_object")
        weight = {"mass": settings.object_mass} if settings.object_mass else {"density": 1000}
        geom = body.add_geom(
            rgba=[0.1, 0.7, 0.2, 1],
            group=0,
            condim=4,
            solmix=100,
            **shape,
            **weight,
            **EVERYTHING,
            **loading.FIRM,
        )
        # The file may have told MuJoCo to take no inertia from shapes.
        spec.compiler.inertiafromgeom = (
            spec.compiler.inertiafromgeom or mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
        )
        geom.group = spec.compiler.inertiagrouprange[0]

    def _find_home(self, arm: Anatomy, hand: Hand) -> None:
        """Try regions around the base, each from several postures, and take the one that is easiest to reach."""
        settings, size, (low, high) = self.settings, self.size, arm.limits
        kinematics = Kinematics(arm.chain(self._tool, ()), low, high)
        self.goal_height = settings.goal_height or GOAL_HEIGHT * size
        postures = (low + high) / 2 + np.random.default_rng(0).uniform(-1, 1, (12, len(low))) * np.minimum(
            (high - low) / 2, 2
        )
        postures[0], postures[:, -1] = (low + high) / 2, (low + high)[-1] / 2
        self.base, self.reach, self.hinges = (
            posed(arm.model).xanchor[arm.joints[0]].copy(),
            kinematics.reach,
            len(low),
        )
        ways = product([(1, 0), (0, 1), (0, -1), (-1, 0)], [0.5, 0.4, 0.6, 0.3, 0.7])
        centres = np.array(
            [self.base[:2] + np.multiply(way, share * kinematics.reach) for way, share in ways]
        )
        if settings.home:
            fits = len(settings.home) == len(low) and np.array_equal(
                np.clip(settings.home, low, high), settings.home
            )
            require(fits, f"arm.home needs {len(low)} angles between {_text(low)} and {_text(high)}.")
            postures = np.array([settings.home])
            centres = kinematics.frames(postures)[:, -1, :2, 3]
        regions = centres[:, None] + REGION_WIDTH * size / 2 * np.array([[-1], [1]])
        regions = _region(settings.region, "region")[None] if settings.region else regions
        regions, homes = regions.repeat(len(postures), 0), np.tile(postures, (len(regions), 1))
        goals = (
            _region(settings.goal_region, "goal_region") + 0 * regions if settings.goal_region else regions
        )
        if not settings.home:
            homes = _move(
                kinematics, homes, np.insert(regions.mean(1), 2, self.rest + HOME_HEIGHT * size, 1), 60
            )[0]
        floor = self.table + self._clearance
        top = floor if settings.task == "push" else self.rest + self.goal_height
        layers = (regions, floor), (goals, top)
        corners = [
            np.c_[at[:, x, 0], at[:, y, 1], np.full(len(at), z)]
            for at, z in layers
            for x in (0, 1)
            for y in (0, 1)
        ]
        angles, misses, tilts = map(
            np.array, zip(*(_move(kinematics, homes, at, 25) for at in corners), strict=True)
        )
        crowding = (np.abs(2 * homes - low - high) / (high - low)) ** 4
        costs = 4 * tilts[:4].max(0) + tilts[4:].max(0) + np.abs(angles - homes).max((0, 2)) + crowding.max(1)
        costs += np.linspace(0, 0.5, len(homes))
        self.start = arm.model.qpos0.copy()
        self.start[: hand.positions.shape[1]] = hand.positions[self._opening]
        # Parts that touch in nearly all postures overlap by design.
        counts = Counter(
            pair for home in homes[:: len(homes) // 40 + 1] for pair in self._contacts(arm, home)
        )
        overlapping = {
            pair for pair, count in counts.items() if count > 0.9 * len(homes[:: len(homes) // 40 + 1])
        }
        obstacle = f"the tool misses a corner by {misses.max(0).min():.2g} m"
        for index in (at for at in np.argsort(costs) if misses[:, at].max() < 0.25 * size):
            touching = set().union(*(self._contacts(arm, each) for each in (homes[index], *angles[:, index])))
            if not (collisions := sorted(touching - overlapping)):
                break
            obstacle = " would collide with ".join(collisions[0]).replace("world", "the table or the scene")
        else:
            require(
                False,
                f"The arm cannot reach a table at a height of {self.table:.3g} m: {obstacle}. Set "
                "arm.table_height or arm.region, or lower arm.object_size, which shrinks the region.",
            )
        self.region, self.goal_region = regions[index], goals[index]
        self.start[arm.model.jnt_qposadr[arm.joints]] = homes[index]
        for first, second in sorted(overlapping):
            self._spec.add_exclude(bodyname1=first, bodyname2=second)
            self.findings.append(f"{first} and {second} always overlap, so they do not collide")
        self.findings += [
            f"the table is at a height of {self.table:.3g} m (arm.table_height), and the task is scaled to "
            f"{size:.3g} m (arm.object_size), with a tolerance of {TOLERANCE * size:.3g} m",
            f"the region is {_text(self.region.ravel())} (arm.region), and home is {_text(homes[index])} (arm.home)",
        ]

    def _contacts(self, arm: Anatomy, angles: Array) -> set[tuple[str, str]]:
        """The pairs of bodies that touch in a posture."""
        model, data = arm.model, mujoco.MjData(arm.model)
        data.qpos, data.qpos[model.jnt_qposadr[arm.joints]] = self.start, angles
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs = np.sort(model.geom_bodyid[data.contact.geom[data.contact.dist < 0]]).tolist()
        names = {(model.body(first).name, model.body(second).name) for first, second in pairs}
        return {pair for pair in names if "herl_object" not in pair}

    def _connect(self, arm: Anatomy, hand: Hand) -> None:
        """Map targets to controls, and state the structure. All fingers follow the target of the first."""
        model, servos, count, limits = arm.model, arm.servos(arm.joints), len(arm.joints), arm.limits
        joints = arm.joints + [each for each in arm.fingers if arm.servos([each])][:1]
        self.addresses, self.controls = model.jnt_qposadr[joints], np.zeros((len(joints) + 1, model.nu))
        self.controls[-1, servos] = control_for(model, servos, np.zeros(count))
        self.controls[range(count), servos] = (
            control_for(model, servos, np.ones(count)) - self.controls[-1, servos]
        )
        positions = hand.positions[:, self.addresses[-1]]
        if hand.servos:
            self.controls[count:, hand.servos] = np.polyfit(positions[[0, OPENINGS - 1]], hand.controls, 1)
            limits = np.c_[limits, np.sort(positions[[0, -1]])]
        radius, regions = hand.radius(self.size), np.concatenate([self.region, self.goal_region])
        margin = 1.5 * self.size + (radius if self.settings.task == "push" else 0)
        top = self.rest + max(self.goal_height, HOME_HEIGHT * self.size) + self.size / 2
        orientation = tuple(range(len(joints) + 3, len(joints) + 7)) if self.has_object else ()
        facts = Arm(
            arm.chain(self._tool, range(count)),
            low=(*(regions.min(0) - margin).tolist(), float(self.table + self._clearance)),
            high=(*(regions.max(0) + margin).tolist(), float(top)),
            size=self.size,
            seconds=1 / self.settings.control_rate,
            radius=radius,
            gripper=tuple(positions[[0, self._opening]].tolist()) if self.grasps else (),
            orientation=orientation,
            has_object=self.has_object,
        )
        low, high = map(tuple, limits.astype(np.float32).tolist())
        details = () if self.settings.object_mesh else orientation
        self.structure = TaskStructure(
            details=details, servos=Servos(tuple(range(len(joints))), low, high), arm=facts
        )


def _move(kinematics: Kinematics, angles: Array, points: Array, steps: int) -> tuple[Array, Array, Array]:
    """The angles [B, J] that bring the tool to points [B, 3], with the distances and tilts [B] that remain."""
    for _ in range(steps):
        frames = kinematics.frames(angles)
        change = kinematics.step(angles, frames, points - frames[:, -1, :, 3], 0 * points[:, :1])
        angles = angles + change / np.maximum(1, np.abs(change).max(1, keepdims=True) / 0.3)
    tool = kinematics.frames(angles)[:, -1]
    return angles, np.linalg.norm(points - tool[..., 3], axis=1), np.arccos(np.clip(-tool[:, 2, 2], -1, 1))


def _region(values: tuple[float, ...], key: str) -> Array:
    corners = np.reshape(values, (2, 2))
    require(
        (corners[0] <= corners[1]).all(), f"arm.{key} must be [least x, least y, greatest x, greatest y]."
    )
    return corners


def _mesh_points(file: Path) -> Array:
    """[V, 3] a mesh's vertices, along the axes of its file."""
    require(file.is_file(), f"There is no file {file}. Set arm.object_mesh to an STL or OBJ file.")
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_MESH, meshname=spec.add_mesh(name="object", file=str(file)).name
    )
    model = loading.compiled(spec)
    return mesh_of(model, 0)[0] @ posed(model).geom_xmat[0].reshape(3, 3).T


def _text(values: Array) -> str:
    """Numbers as a list that can be typed as an override."""
    return f"[{','.join(f'{value + 0:.3g}' for value in np.round(values, 4))}]"
