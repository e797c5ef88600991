"""Showing a policy's episodes, in a video file or in a window."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio
import numpy as np

from herl.agents import Policy
from herl.core import InputError, VectorEnv, replacing, require, require_extra, user_code
from herl.core.machine import has_display
from herl.envs import Description, Perturbations, make_perturbed_env
from herl.envs.opengl import use_opengl
from herl.evaluation.rollout import play


def write_video(
    policy: Policy, description: Description, seeds: Sequence[int], file: Path, perturb: Perturbations
) -> None:
    """Film the episodes of these seeds. An older file stays until the new one is complete."""
    require(file.suffix in (".mp4", ".gif"), f"Cannot write a video to {file}. End its name in .mp4 or .gif.")
    if file.suffix == ".mp4":
        require_extra("video", "An MP4, unlike a GIF,", "imageio_ffmpeg")
    with closing(_build(description, "rgb_array")) as env, replacing(file) as path:
        rate = env.metadata.get("render_fps") or 25
        options: dict[str, Any] = {"duration": max(20, 1000 / rate), "loop": 0}
        if file.suffix == ".mp4":
            options = {"fps": rate, "macro_block_size": 2}
        envs = _as_vector(env, description, perturb)
        with closing(envs), imageio.get_writer(path, mode="I", **options) as writer:
            film = partial(_add_frame, env, description.spec.id, writer)
            list(play(policy, envs, seeds, keep_observations=False, on_state=film))
    # A library keeps a traceback of this frame, and a MuJoCo renderer that lives until the exit fails there.
    del env, envs, film


def _add_frame(env: gymnasium.Env, id: str, writer: Any) -> None:
    with user_code(f"Rendering {id}"):
        frame = np.asarray(env.render())
    require(frame.ndim == 3, f"The render method of {id} must return an RGB image.")
    writer.append_data(frame)


def watch(policy: Policy, description: Description, seeds: Sequence[int], perturb: Perturbations) -> None:
    """Play the episodes in the environment's own window, which it draws in `reset` and `step`."""
    require(has_display(), "--watch needs a display, and there is none. Use --video out.gif instead.")
    with closing(_build(description, "human")) as env, closing(_as_vector(env, description, perturb)) as envs:
        list(play(policy, envs, seeds, keep_observations=False))


def _as_vector(env: gymnasium.Env, description: Description, perturb: Perturbations) -> VectorEnv:
    """A vector environment that steps this very instance, with the wrappers and perturbations of scoring."""
    blueprint = replace(description.blueprint, source=env, kwargs={})
    live = replace(description, blueprint=blueprint, template=None, auto_reset=False)
    return make_perturbed_env(live, 1, perturb, backend="gymnasium", workers=0)


def _build(description: Description, mode: str) -> gymnasium.Env:
    """An instance with this render mode. Scoring cannot share it, since rendering changes a MuJoCo state."""
    if description.single_instance:
        live = description.blueprint.build()
        require(live.render_mode == mode, f"To show a live instance, build it with render_mode='{mode}'.")
        return live
    with closing(description.blueprint.build()) as plain:
        require(
            mode in plain.metadata.get("render_modes", ()),
            f"{description.spec.id} cannot draw itself: its metadata['render_modes'] lacks '{mode}'. "
            "Add it there, with a render_mode argument and a render method.",
        )
        if type(getattr(plain.unwrapped, "model", None)).__module__.startswith("mujoco"):
            use_opengl(window=mode == "human")
        elif not (has_display() or os.environ.get("MUJOCO_GL")):
            # The environment may keep a MuJoCo simulation under another name, or need no OpenGL at all.
            with suppress(InputError):
                use_opengl(window=False)
    return description.blueprint.build(render_mode=mode)
