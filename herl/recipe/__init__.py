"""`recipe=auto`: measuring a task by playing it, and the settings that follow."""

import textwrap
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from herl.envs import Description, make_vector_env
from herl.recipe.choices import Choice, choose, for_images
from herl.recipe.measuring import measure
from herl.structure import TaskStructure

__all__ = ["Choice", "explain", "find_recipe"]


def find_recipe(
    description: Description, most_steps: float = np.inf, may_repeat: bool = True
) -> list[Choice]:
    """Play is the same for every seed.

    `most_steps` limits the search for an effector, and `may_repeat` allows `env.action_repeat`.
    """
    spec = description.spec
    if not spec.has_images:
        return _for_vectors(description, most_steps, may_repeat)
    if not spec.has_training_only:
        return [
            *(_for_vectors(description, most_steps, may_repeat) if spec.is_discrete else []),
            for_images(spec),
        ]
    teacher = _for_vectors(replace(description, spec=spec.without_images()), most_steps, may_repeat)
    return [*teacher, for_images(spec)]


def _for_vectors(description: Description, most_steps: float, may_repeat: bool) -> list[Choice]:
    known = description.structure
    if description.spec.is_discrete:
        return [Choice("the actions are discrete", {"agent": "dqn"})]
    if description.may_be_real:
        return [Choice("it may be a real robot, so it is not played, and the defaults stay", {})]
    if not description.goals_are_points:
        return [Choice("it has no goals that are points, so the defaults stay", {})]
    # More threads round differently, and steered play would blow that up into another recipe.
    with closing(make_vector_env(description, 1, workers=0)) as env, threadpool_limits(1, "blas"):
        found = measure(env, description, most_steps)
    if not found.distance:
        return [Choice("every episode began at its goal, so the defaults stay", {})]
    return choose(found, description, known != TaskStructure(known.effector), may_repeat)


def explain(choices: Sequence[Choice]) -> str:
    """Each reason, and the settings that follow from it as they would be typed."""
    lines = ["The recipe for this task, which any setting of yours overrides:"]
    for reason, settings in choices:
        shown = {key: value for key, value in settings.items() if not isinstance(value, dict)}
        words = [f"{key}={value}".replace("'", "").replace(" ", "").lower() for key, value in shown.items()]
        text = reason + ": " * bool(words) + " ".join(words)
        lines.append(
            textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="    ", break_on_hyphens=False)
        )
    return "\n".join(lines)
