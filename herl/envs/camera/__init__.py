"""Drawing a MuJoCo model without a display or a GPU, and the Fetch tasks that are seen through a camera."""

import atexit
from copy import copy
from typing import Any

import mujoco

from herl.core import Array
from herl.envs.opengl import use_opengl


class Camera:
    """Draws square frames of any simulation of a model.

    Args:
        view: The point that it looks at, its distance, and its azimuth and elevation in degrees.
        is_plain: Draw no markers, such as the goal's, and each mesh as its bounding box. A software renderer
            spends most of its time on meshes, shadows and reflections, and the last two are never drawn.
    """

    def __init__(
        self, model: Any, size: int, view: tuple[Any, float, float, float], is_plain: bool = True
    ) -> None:
        use_opengl(window=False)
        model, self._options, self._view = copy(model), mujoco.MjvOption(), mujoco.MjvCamera()
        if is_plain:
            is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
            model.geom_type[is_mesh], model.geom_dataid[is_mesh] = mujoco.mjtGeom.mjGEOM_BOX, -1
            model.geom_rgba[model.body_mocapid[model.geom_bodyid] >= 0] = 0
            self._options.sitegroup[:] = 0
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        model.vis.quality.shadowsize, model.vis.quality.numquads = 0, 1
        self._renderer = mujoco.Renderer(model, size, size, max_geom=model.ngeom + model.nsite + 100)
        # EGL ends at exit too, and a renderer that outlives it prints a traceback.
        atexit.register(self._renderer.close)
        for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            self._renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
        self._view.lookat, self._view.distance, self._view.azimuth, self._view.elevation = view

    def frame(self, data: Any) -> Array:
        """[size, size, 3] uint8"""
        self._renderer.update_scene(data, self._view, self._options)
        return self._renderer.render()
