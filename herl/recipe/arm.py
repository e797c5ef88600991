"""Finding an arm's kinematics in the MuJoCo model of any environment, and trying an arm with the script."""

import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

from herl.core import InputError, VectorEnv, require
from herl.envs import Description
from herl.envs.gym_backend import begin_episode
from herl.envs.inspection.playing import Play
from herl.envs.simulations import find_simulations
from herl.envs.tool_view import WithTool, make_tool
from herl.recipe.script import script
from herl.recipe.steering import play_script, score
from herl.structure import Arm, TaskStructure
from herl.tool import JOINT_SPEED

SPEED = 10
"""The tool's speed, in sizes of the object a second."""


def try_arm(env: VectorEnv, description: Description) -> tuple[TaskStructure, list[Play]] | str:
    """The task's structure, if it has an arm with which the script has some success, and those episodes.

    Otherwise, the condition that its MuJoCo model fails, or "" if there is no model to search.
    """
    is_given = description.structure.arm is not None
    try:
        structures = [description.structure] if is_given else _guesses(description)
    except InputError as error:
        return str(error)
    for structure in structures:
        assert structure.arm
        tool = make_tool(replace(description, structure=structure), tool_speed(structure.arm), JOINT_SPEED)
        episodes = play_script(WithTool(env, tool), partial(script, tool))
        if score(episodes, structure.arm.size) > (0 if is_given else 1 / 3):
            return structure, episodes
    require(
        not is_given,
        "A script cannot solve this task, so the gripper holds nothing or the servos do not follow their "
        "targets. Look at the picture of herl check, and set arm.object_size, arm.object_mass or "
        "arm.tool_point. recipe=plain trains without this test.",
    )
    return "a script that moves its tool must solve over a third of the episodes" if structures else ""


def tool_speed(arm: Arm) -> float:
    return float(f"{SPEED * arm.size:.2g}")


def _guesses(description: Description) -> list[TaskStructure]:
    spec = description.spec
    is_open = description.structure == TaskStructure() and not description.one_per_process
    if is_open and "mujoco" in sys.modules:
        # Imported here so that other environments do not wait for MuJoCo to load.
        from herl.envs.arm.recognizing import guess_structures

        with closing(description.blueprint.make()) as env:
            begin_episode(spec, env, 0)
            return [each for data in find_simulations(env)[:1] for each in guess_structures(spec, env, data)]
    return []
