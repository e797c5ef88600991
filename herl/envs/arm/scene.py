"""An arm at a table, with an object and a task that are scaled to it."""

from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import mujoco
import numpy as np

from herl.core import Array, require, user_path
from herl.envs.arm import ArmSettings, loading
from herl.envs.arm.anatomy import Anatomy, control_for, posed
from herl.envs.arm.hand import Hand
from herl.envs.arm.workspace import Pairs, as_typed, find_workspace
from herl.structure import Servos, TaskStructure
from herl.tool import ArmKinematics

GOAL_HEIGHT, HOME_HEIGHT, TOLERANCE = 3, 2.5, 0.8
"""In units of the object's size."""
LEAST_MASS = 0.03
"""A lighter body has softer contacts, so that a strong servo squeezes it through a finger."""


class ArmScene:
    """The model of a task, and what its episodes and its recipe need to know.

    Attributes:
        findings: Lines for the user about what was found and repaired.
        size: The object's size, which scales the task.
        rest: The height of the achieved goal when it is on the table.
        regions: [2, 2, 2] the least and the greatest x and y of the object's starts, and of the goals.
        start: [nq] the model's positions at home.
        addresses: [A] where those hold the arm's joints, and then the gripper's.
        controls: [A + 1, nu] the model's controls are `[*targets, 1] @ controls`.
    """

    def __init__(self, settings: ArmSettings) -> None:
        self.settings, self.has_object = settings, settings.task != "reach"
        self.grasps = settings.task == "pick_and_place"
        self._spec = spec = loading.read(settings.path)
        arm = Anatomy.of(loading.compiled(spec), settings.joints)
        self.names = [arm.model.joint(each).name for each in arm.joints]
        self.findings = [f"the arm's joints are {', '.join(self.names)} (arm.joints)"]
        self.findings += loading.keep_only(spec, arm)
        self.findings += loading.add_servos(spec, self._compile())
        self.findings += loading.set_physics(spec, settings)
        hand = Hand(self._compile())
        self._fit_the_hand(hand)
        self._let_neighbours_overlap(hand)
        if settings.pads:
            self.findings += loading.add_pads(spec, hand)
        self._add_table_and_object(hand.arm)
        self._find_home(self._compile(), hand)
        self._connect(self._compile(), hand)

    def _compile(self) -> Anatomy:
        return Anatomy.of(loading.compiled(self._spec), self.names)

    def _fit_the_hand(self, hand: Hand) -> None:
        """Choose the object's size and the tool's point."""
        settings, arm, model, widest = self.settings, hand.arm, hand.arm.model, hand.gaps.max()
        largest = min(0.06 * arm.reach, widest / 2 if hand.can_grasp else np.inf)
        self.size = settings.object_size or float(f"{largest:.2g}")
        gripper = f"the gripper ({', '.join(model.joint(each).name for each in arm.fingers)})"
        if self.grasps:
            require(
                arm.fingers,
                f"The arm has no gripper, since no joint lies beyond {self.names[-1]}. Set arm.task=push or "
                "arm.task=reach. If that joint is a jaw, name only the ones before it in arm.joints.",
            )
            cause = f"Nothing can be held, because {gripper} has no two fingertips that move apart"
            advice = "Give each finger a shape that collides, or correct arm.joints."
            require(hand.can_grasp, f"{cause}. {advice}")
            require(self.size < widest, f"Lower arm.object_size: {gripper} opens to only {widest:.3g} m.")
        self._fit = hand.fit(self.size, self.grasps, settings.tool_point and np.array(settings.tool_point))
        body, point = self._spec.body(model.body(arm.hand).name), self._fit.frame[:3, 3]
        body.add_site(name="herl_tool", pos=point, size=[self.size / 8] * 3, rgba=[0, 0.4, 1, 1], group=0)
        found = f"{gripper} opens to {widest:.3g} m" if arm.fingers else "there is no gripper"
        self.findings += [found, f"the tool's point is {as_typed(point)} in {body.name} (arm.tool_point)"]

    def _let_neighbours_overlap(self, hand: Hand) -> None:
        """The parts of a closed gripper do. And MuJoCo spares a link's parent, but not if that is fixed."""
        model, welds = hand.arm.model, hand.arm.model.body_weldid
        first_link = np.flatnonzero(welds == model.jnt_bodyid[hand.arm.joints[0]])
        gripper = np.unique(model.geom_bodyid[hand.geoms])
        for first, second in (*combinations(gripper, 2), *product(np.flatnonzero(welds == 0), first_link)):
            self._spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)

    def _add_table_and_object(self, arm: Anatomy) -> None:
        settings, scenery = self.settings, mujoco.MjSpec.from_file(str(Path(__file__).with_name("table.xml")))
        base = arm.model.body_parentid[arm.model.jnt_bodyid[arm.joints[0]]]
        given = settings.table_height
        self.table = posed(arm.model).xpos[base, 2] if given is None else given
        shape, self.rest = scenery.geom("object"), self.table + self.size / 2
        scenery.site("goal").size, shape.size = [self.size / 3] * 3, [self.size / 2] * 3
        shape.mass = settings.object_mass or max(LEAST_MASS, 1000 * self.size**3)
        if settings.object_mesh:
            points = loading.mesh_points(user_path(settings.object_mesh))
            points = (points - (points.min(0) + points.max(0)) / 2) * self.size / np.ptp(points, axis=0).max()
            shape.meshname = scenery.add_mesh(name="object", uservert=points.ravel(), maxhullvert=64).name
            shape.type, self.rest = mujoco.mjtGeom.mjGEOM_MESH, self.table - points[:, 2].min()
        if not self.has_object:
            scenery.delete(shape.parent)
            self.rest = self.table + self._fit.clearance
        scenery.option = self._spec.option
        # Cameras clip what is nearer than a share of the extent, which would include the parked object.
        self._spec.stat.extent = arm.reach
        self._spec.attach(scenery, "herl_", frame=self._spec.worldbody.add_frame(pos=[0, 0, self.table]))

    def _find_home(self, arm: Anatomy, hand: Hand) -> None:
        settings, model, data = self.settings, arm.model, mujoco.MjData(arm.model)
        data.qpos[: hand.arm.model.nq] = hand.states[self._fit.opening].qpos

        def contacts(angles: Array) -> Pairs:
            data.qpos[model.jnt_qposadr[arm.joints]] = angles
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            bodies = np.sort(model.geom_bodyid[data.contact.geom[data.contact.dist < 0]]).tolist()
            return {(model.body(second).name, model.body(first).name) for first, second in bodies}

        self.goal_height = 0 if settings.task == "push" else settings.goal_height or GOAL_HEIGHT * self.size
        floor = self.table + self._fit.clearance
        heights = self.rest + HOME_HEIGHT * self.size, floor, max(floor, self.rest + self.goal_height)
        kinematics = ArmKinematics(arm.chain(self._fit.frame, ()), *arm.limits)
        self.regions, home, overlapping = find_workspace(kinematics, settings, self.size, heights, contacts)
        self.start, self.reach, self.base = data.qpos.copy(), kinematics.reach, data.xanchor[0].copy()
        self.start[model.jnt_qposadr[arm.joints]] = home
        for first, second in sorted(overlapping):
            self._spec.add_exclude(bodyname1=first, bodyname2=second)
            self.findings.append(f"{first} and {second} always overlap, so they do not collide")
        self.findings += [
            f"the task's scale is {self.size:.3g} m (arm.object_size), and its tolerance {TOLERANCE} of that",
            f"the table is at a height of {self.table:.3g} m (arm.table_height)",
            f"the region is {as_typed(self.regions[0])} (arm.region), home is {as_typed(home)} (arm.home)",
        ]

    def _connect(self, arm: Anatomy, hand: Hand) -> None:
        """Map targets to controls, and state the structure. All fingers follow the target of the first."""
        self.model, servos, count, limits = arm.model, arm.servos(arm.joints), len(arm.joints), arm.limits
        joints = arm.joints + [each for each in arm.fingers if arm.servos([each])][:1]
        self.addresses = arm.model.jnt_qposadr[joints]
        self.controls = np.zeros((len(joints) + 1, arm.model.nu))
        zero, one = (control_for(arm.model, servos, np.full(count, angle)) for angle in (0, 1))
        self.controls[range(count), servos], self.controls[-1, servos] = one - zero, zero
        ends = [hand.states[at].qpos[self.addresses[-1]] for at in (0, -1) if hand.servos]
        if hand.servos:
            self.controls[count:, hand.servos] = np.polyfit(ends, hand.controls, 1)
            limits = np.c_[limits, np.sort(ends)]
        orientation = range(len(joints) + 3, len(joints) + 7) if self.has_object else ()
        places = np.insert(self.regions.reshape(4, 2), 2, self.rest + self.goal_height, axis=1)
        facts = hand.describe(self._fit, range(count), places, self.table, 1 / self.settings.control_rate)
        self.structure = TaskStructure(
            details=() if self.settings.object_mesh else tuple(orientation),
            servos=Servos(tuple(range(len(joints))), *map(tuple, limits.astype(np.float32).tolist())),
            arm=replace(facts, orientation=tuple(orientation), has_object=self.has_object),
        )
        names = [arm.model.joint(each).name for each in joints]
        pose = [f"object.{each}" for each in ("x", "y", "z", "qw", "qx", "qy", "qz") if self.has_object]
        self.interface: dict = {"observation": names + pose, "action": names, "gripper": ends}
        self.interface |= {"rate": self.settings.control_rate, "box": [facts.low, facts.high]}
        self.interface |= {"home": self.start[self.addresses].tolist(), "frames": facts.chain.frames}
