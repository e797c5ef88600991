"""Film trained arms side by side, as a GIF.

    python experiments/arm_animation.py docs/images/arms.gif \\
        runs/arms/pickandplace/{SO101official,Franka,UR5e,ViperX}/2801
"""

import argparse
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image

import herl
from herl.config.stored import read_config

SIZE, STEPS, EVERY, EPISODES = 200, 54, 3, 3


def film(run: Path) -> list[np.ndarray]:
    """The first episodes whose goals are in the air, whatever their outcome."""
    env = gymnasium.make("herl.envs:Arm-v0", file=read_config(run)["arm"]["file"], render_mode="rgb_array")
    policy, frames, seed = herl.load_policy(run), [], 0
    while len(frames) < EPISODES * STEPS // EVERY:
        observation, seed = env.reset(seed=seed)[0], seed + 1
        policy.reset()
        is_lifted = observation["desired_goal"][2] > observation["achieved_goal"][2]
        for step in range(STEPS if is_lifted else 0):
            if step % EVERY == 0:
                frames.append(np.array(Image.fromarray(env.render()).resize((SIZE, SIZE), Image.LANCZOS)))
            observation = env.step(policy(observation))[0]
    return frames


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gif", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    arguments = parser.parse_args()
    rows = [Image.fromarray(np.hstack(each)) for each in zip(*map(film, arguments.runs), strict=True)]
    # One palette for all frames keeps the file small.
    palette = rows[0].quantize(96, Image.Quantize.FASTOCTREE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in rows)
    first.save(arguments.gif, save_all=True, append_images=rest, duration=1000 * EVERY // 30, loop=0)
