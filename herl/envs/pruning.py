"""Faster, slightly different physics for training on the Fetch tasks."""

import copy
from typing import Any

from herl.envs.making import twin

TOUCHING = ("gripper_link", "gripper_finger_link")


def pruned(template: Any) -> Any:
    """A copy of a Fetch environment in which only the gripper can touch things."""
    model = copy.copy(template.model)
    for index in range(model.ngeom):
        name = model.geom(index).name
        if name.startswith("robot0:"):
            model.geom_contype[index], model.geom_conaffinity[index] = 0, name.endswith(TOUCHING)
            body = model.geom_bodyid[index]
            model.body_contype[body], model.body_conaffinity[body] = 0, name.endswith(TOUCHING)
    return twin(template, model)
