"""Refusing a typed key that can have no effect in this run, such as `student.*` without a student."""

import re
from collections.abc import Collection

from herl.agents import Agent
from herl.building.plan import Plan
from herl.config import TARGET, leaves
from herl.config.groups import GROUPS
from herl.config.merging import completed
from herl.errors import require

COLLECTING = r"exploration\..*|learning\.(updates_per_step|warmup_steps)|replay\.capacity"
COLLECTING += r"|student\.acting_share|env\.(num_envs|reduced_physics|training_goals)"


def refuse_idle_keys(plan: Plan, agent: Agent, typed: Collection[str]) -> None:
    """A default, or a value that switches something off, asks for nothing and is accepted."""
    values, found = dict(leaves(plan.config.to_dict())), plan.description
    classes = {group: {TARGET: values.get(f"{group}.{TARGET}")} for group in GROUPS}
    defaults = dict(leaves(completed(classes, plan.config.objects)))
    is_direct = found.supports_direct and values["env.backend"] != "gymnasium"
    # For each pattern of keys: whether the run has what they need, and what that is.
    needs = {
        r"student\..*": (found.spec.has_training_only, "a student, which task.training_only brings"),
        r"columns\..*": (plan.dataset or plan.config.demonstrations.are_given, "a log to read"),
        r"columns\.unit": (found.structure.arm, "env=arm"),
        r"tool\..*": (values["tool.speed"], "tool.speed"),
        r"exploration\.script_share": (plan.has_script, "a script, which herl has not found for this task"),
        r"images\..*": (found.spec.has_images, "images in the observation"),
        r"relay\..*|exploration\.relay_.*": (values["replay.relay"], "replay.relay=true"),
        COLLECTING: (not values["dataset"], "a run without a dataset"),
        r"exploration\.(noise|spread|correlation)": (not agent.traits.stochastic, "a deterministic agent"),
        r"exploration\.(spread|correlation)": (values["exploration.noise"], "exploration.noise above 0"),
        r"inputs\.(goal|direction_scale|mismatch|min_aspect)": (found.task, "a task with goals"),
        r"env\.reduced_physics": (is_direct, "the direct back end of Fetch and Hand"),
        r"films\.episodes": (values["films.every"], "films.every"),
        r"ray\.address": (values["ray.collectors"], "ray.collectors, or a sweep with --ray"),
        r"agent\.tau|replay\.(gamma|shaping)": (values["agent._target_"] != "herl.agents.GCBC", "a critic"),
    }
    if values["recipe"] == "plain":  # Otherwise the user cannot know whether herl will find these.
        needs |= {
            r"inputs\.(drop_details|detail_weight)": (found.structure.details, "details in task.structure"),
            r"inputs\.effector_gap": (found.structure.effector, "task.effector"),
            r"env\.policy_repeats": (values["env.action_repeat"] > 1, "env.action_repeat above 1"),
            r"replay\.symmetry_updates": (values["replay.symmetries"], "replay.symmetries"),
        }
    switches = {"agent.target_entropy": "agent.learn_temperature", "window.horizon": "window.adaptive"}
    for goals in ("goals", "actor_goals", "second_goals"):
        switches[f"{goals}.horizon"] = f"{goals}.geometric"
        switches[f"{goals}.(pool_size|min_pool_size|task_key|task_of.*)"] = f"{goals}.task"
    needs |= {pattern: (values.get(switch, True), switch) for pattern, switch in switches.items()}
    for key in typed:
        if values.get(key) and values[key] != defaults.get(key):
            for pattern, (is_met, need) in needs.items():
                advice = f"{key} would have no effect in this run, because it needs {need}. Leave it out."
                require(is_met or not re.fullmatch(pattern, key), advice)
