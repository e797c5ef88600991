"""Cheap frames of a MuJoCo model, without a display or a GPU."""

import atexit
from collections.abc import Sequence
from copy import copy
from typing import Any

import mujoco

from herl.core.types import Array
from herl.envs.mujoco.opengl import use_opengl, working_opengl


class Camera:
    """A fixed camera. It only reads a simulation, so one serves all those of its model.

    Markers, such as the goal's, are not drawn. Nor are shadows and reflections, and a mesh is drawn as its
    bounding box, because a software renderer spends most of its time on those.
    """

    def __init__(
        self,
        model: Any,
        size: int,
        target: Sequence[float],
        distance: float,
        azimuth: float,
        elevation: float,
    ) -> None:
        use_opengl(working_opengl(window=False))
        model = copy(model)
        is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
        model.geom_type[is_mesh], model.geom_dataid[is_mesh] = mujoco.mjtGeom.mjGEOM_BOX, -1
        model.geom_rgba[model.body_mocapid[model.geom_bodyid] >= 0] = 0
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        model.vis.quality.shadowsize, model.vis.quality.numquads = 0, 1
        self._renderer = mujoco.Renderer(model, size, size, max_geom=model.ngeom)
        # EGL ends at exit too, and a renderer that outlives it prints a traceback.
        atexit.register(self._renderer.close)
        for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            self._renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
        self._options, self._view = mujoco.MjvOption(), mujoco.MjvCamera()
        self._options.sitegroup[:] = 0
        self._view.lookat, self._view.distance = target, distance
        self._view.azimuth, self._view.elevation = azimuth, elevation

    def frame(self, data: Any) -> Array:
        """[size, size, 3] uint8"""
        self._renderer.update_scene(data, self._view, self._options)
        return self._renderer.render()
