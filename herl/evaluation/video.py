"""Showing a policy's episodes, in a file or in a window."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio
import numpy as np

from herl.agents.policy import Policy
from herl.core.machine import has_display
from herl.core.optional import require_extra
from herl.core.serialization import replacing
from herl.envs import Description
from herl.envs.mujoco.opengl import use_opengl, working_opengl
from herl.envs.perturbation.physics import with_random_physics
from herl.envs.perturbation.settings import Perturbations
from herl.envs.perturbation.signals import Link
from herl.envs.registry import user_code
from herl.errors import InputError, require


def require_format(file: Path) -> None:
    require(file.suffix in (".mp4", ".gif"), f"Cannot write a video to {file}. End its name in .mp4 or .gif.")
    if file.suffix == ".mp4":
        require_extra("video", "An MP4, unlike a GIF,", "imageio_ffmpeg")


def write_video(
    policy: Policy, description: Description, seeds: Sequence[int], file: Path, perturb: Perturbations
) -> None:
    """Write the episodes of these seeds. An older file stays until the new one is whole."""
    require_format(file)
    with closing(_make(description, "rgb_array", perturb)) as env:
        frames = map(np.asarray, _frames(policy, env, seeds, perturb))
        first, rate = next(frames), env.metadata.get("render_fps") or 25
        require(first.ndim == 3, f"The render method of {description.spec.id} must return an RGB image.")
        options: dict[str, Any] = {"duration": max(20, 1000 / rate), "loop": 0}
        if file.suffix == ".mp4":
            options = {"fps": rate, "macro_block_size": 2}
        with replacing(file) as partial, imageio.get_writer(partial, mode="I", **options) as writer:
            for frame in chain([first], frames):
                writer.append_data(frame)
    # imageio keeps a traceback of this frame, and a MuJoCo renderer that lives until the exit fails there.
    del env


def watch(policy: Policy, description: Description, seeds: Sequence[int], perturb: Perturbations) -> None:
    """Play the episodes in the environment's own window."""
    require(has_display(), "--watch needs a display, and there is none. Use --video out.gif instead.")
    with closing(_make(description, "human", perturb)) as env:
        for _ in _frames(policy, env, seeds, perturb):
            pass


def _frames(
    policy: Policy, env: gymnasium.Env, seeds: Sequence[int], perturb: Perturbations
) -> Iterator[Any]:
    # With a window, Gymnasium's environments draw themselves in `reset` and `step`.
    render = env.render if env.render_mode != "human" else lambda: None
    spec = policy.spec
    with user_code(f"Rendering {spec.id}"):
        for seed in seeds:
            observation, _ = env.reset(seed=seed)
            policy = policy.fresh()
            link, terminated, truncated = Link(spec, perturb, seed), False, False
            yield render()
            while not (terminated or truncated):
                action = link.transmit(policy.act(link.sense(spec.flatten(observation))))
                observation, _, terminated, truncated, _ = env.step(spec.scale(action))
                yield render()


def _make(description: Description, mode: str, perturb: Perturbations) -> gymnasium.Env:
    """An instance of its own, because rendering changes a MuJoCo simulation."""
    if description.single_instance:
        live = with_random_physics(description.blueprint, perturb).make()
        require(live.render_mode == mode, f"To show a live instance, build it with render_mode='{mode}'.")
        return live
    with closing(description.blueprint.make()) as plain:
        require(
            mode in plain.metadata.get("render_modes", ()),
            f"{description.spec.id} cannot draw itself: its metadata['render_modes'] lacks '{mode}'. "
            "Add it there, with a render_mode argument and a render method.",
        )
        if type(getattr(plain.unwrapped, "model", None)).__module__.startswith("mujoco"):
            use_opengl(working_opengl(window=mode == "human"))
        elif not (has_display() or os.environ.get("MUJOCO_GL")):
            # It may keep a MuJoCo simulation under another name, or need no OpenGL at all.
            with suppress(InputError):
                use_opengl(working_opengl(window=False))
    return with_random_physics(description.blueprint, perturb).make(render_mode=mode)
