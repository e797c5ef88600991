"""Find out whether an environment is fit for hindsight replay, how to fix it if not, and its recipe.

examples:
  herl check PointMaze_UMaze-v3
  herl check my_package.envs:MyTask-v0 env.kwargs.size=3 task.max_episode_steps=100
"""

import argparse
import shlex
import textwrap

from herl.core.imports import find_modules_here
from herl.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="a Gymnasium id, module:id if that module registers it, or module:Class")
    parser.add_argument("overrides", nargs="*", help="env.kwargs.* and task.* settings, as for herl train")


def run(arguments: argparse.Namespace) -> int:
    from herl.envs import TaskOverrides, check
    from herl.recipe import explain, find_recipe

    find_modules_here()
    kwargs, overrides = {}, TaskOverrides()
    if arguments.overrides:
        from herl.config.merging import overridden
        from herl.config.overrides import read_override

        settings = list(map(read_override, arguments.overrides))
        for key, _, _ in settings:
            require(
                key.startswith(("env.kwargs", "task.")),
                f"'{key}' has no bearing on the check. Give only env.kwargs.* and task.* settings.",
            )
        config = overridden({"env": {"id": arguments.id}}, settings, {})
        kwargs, overrides = config.env.kwargs, config.task_overrides()

    verdicts = check(arguments.id, kwargs, overrides)
    for level, text in verdicts:
        # A traceback keeps its own lines.
        lines = text.splitlines() if "\n" in text else textwrap.wrap(text, 100, break_on_hyphens=False)
        print(f"{level:<9}" + f"\n{'':<9}".join(lines))
    if verdicts.description is None or any(verdict.level == "fault" for verdict in verdicts):
        print(f"\n{arguments.id} is not fit for hindsight replay.")
        return 1
    print(f"\n{explain(find_recipe(verdicts.description))}")
    command = shlex.join(["herl", "train", "env=custom", f"env.id={arguments.id}", *arguments.overrides])
    print(f"\n{arguments.id} is fit for hindsight replay. Train on it with:\n  {command}")
    return 0
