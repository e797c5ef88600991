"""Find out whether an environment is fit for hindsight replay, how to fix it if not, and its recipe.

examples:
  herl check PointMaze_UMaze-v3
  herl check my_package.envs:MyTask-v0 env.kwargs.size=3 task.max_episode_steps=100
  herl check env=arm arm.file=so101.xml
"""

import argparse
import shlex
import textwrap
from pathlib import Path
from typing import Any

from herl.core import InputError, find_modules_here, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", help="a Gymnasium id, module:id if that module registers it, module:Class or env=arm")
    add("overrides", nargs="*", help="env.kwargs.*, arm.* and task.* settings, as for herl train")


def run(arguments: argparse.Namespace) -> int:
    from herl.config.merging import overridden
    from herl.config.overrides import read_override
    from herl.envs import check
    from herl.envs.arm import ARM_ID
    from herl.recipe import explain, find_recipe

    find_modules_here()
    words = [each for each in (arguments.id, *arguments.overrides) if each != "env=custom"] or ["env=custom"]
    id, overrides = words[0].removeprefix("env.id="), words[1:]
    if "env=arm" in words:
        id, overrides = ARM_ID, [each for each in words if each != "env=arm"]
    settings = list(map(read_override, overrides))
    for key, _, _ in settings:
        advice = f"'{key}' has no bearing on the check. Give only env.kwargs.*, arm.* and task.* settings."
        require(key.startswith(("env.kwargs", "arm.", "task.")), advice)
    config = overridden({"env": {"id": id}}, settings, {})
    verdicts = check(id, config.env_kwargs, config.task_overrides())
    for level, text in verdicts:
        # A traceback keeps its own lines.
        lines = text.splitlines() if "\n" in text else textwrap.wrap(text, 100, break_on_hyphens=False)
        print(f"{level:<9}" + f"\n{'':<9}".join(lines))
    if verdicts.description is None or any(verdict.level == "fault" for verdict in verdicts):
        print(f"\n{id} is not fit for hindsight replay.")
        return 1
    if id == ARM_ID:
        picture = Path("runs") / f"check_{Path(config.arm.file or id).stem}.png"
        print(f"\n{_draw(verdicts.description, picture)}")
    print(f"\n{explain(find_recipe(verdicts.description))}")
    preset = ["env=arm"] if id == ARM_ID else ["env=custom", f"env.id={id}"]
    command = shlex.join(["herl", "train", *preset, *overrides])
    print(f"\n{id} is fit for hindsight replay. Train on it with:\n  {command}")
    return 0


def _draw(description: Any, file: Path) -> str:
    """Write a picture of an episode's start, and say where it is or why there is none."""
    import imageio.v3 as imageio

    env = description.blueprint.build().unwrapped
    env.reset(seed=0)
    try:
        picture = env.render()
    except InputError as error:
        return f"There is no picture. {error}"
    file.parent.mkdir(exist_ok=True)
    imageio.imwrite(file, picture)
    return f"{file} shows the arm at home, with its tool's point in blue and a goal in red."
