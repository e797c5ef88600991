"""How the config and the checkpoint of an earlier release become today's. `tests/stored` has runs of each."""

from typing import Any

import numpy as np

from herl.core import Format, StateDict
from herl.tasks.task import Task, TrainingTask


def _config_from_1(config: dict[str, Any]) -> None:
    config["task"].setdefault("goal_in_info", False)
    config.setdefault("curriculum", None)
    config["env"].setdefault("policy_repeats", False)
    # Without the relay, the networks were not given the direction from the effector.
    if not config["replay"]["relay"] and config["inputs"]["direction_scale"]:
        config["inputs"].setdefault("effector_direction", False)


def _config_from_2(config: dict[str, Any]) -> None:
    config["columns"] = {"crashes": False} if config.get("dataset") else {}
    config["exploration"].pop("detour_rate", None)
    config["env"].pop("end_on_drop", None)
    if config["agent"].get("_target_") == "herl.agents.FastDDPG":
        config["agent"]["_target_"] = "herl.agents.DDPG"
    if (config["curriculum"] or {}).get("_target_") == "herl.curriculum.Frontier":
        config["curriculum"]["_target_"] = "herl.extensions.curriculum.Frontier"


def _checkpoint_from_1(state: StateDict, task: Task | None) -> None:
    learner, collector = state["learner"], state["collector"]
    steps = collector.pop("steps")
    state["clock"] = state.pop("time") | {"env_steps": steps, "updates": learner["agent"]["updates"]}
    state["buffer"], state["demonstrations"] = learner.pop("buffer"), learner.pop("demonstrations")
    state["best"] = {"champion": None, "shortlist": []}
    learner["counted_steps"], learner["due_updates"] = steps, learner.pop("owed")
    learner["next_refresh"] = learner.pop("next_statistics")
    learner["next_blocks"] = {}
    collector["episodes"] = []
    if explorer := collector.pop("explorer", None):
        explorers = {"noise": {"noise": explorer.get("drift", 0.0)}}
        collector["exploration"] = {"random": explorer["random"], "explorers": explorers}
        collector["hidden"] = collector.pop("memory")
        collector["statistics"] = {"return": collector.pop("returns"), "travel": collector.pop("travel")}
        collector["envs"] = _without_strictness(collector["envs"])
    if task:
        for episodes in state["buffer"]["open"].values():
            _restore_env_rewards(episodes, task)


def _without_strictness(envs: StateDict | None) -> StateDict | None:
    """Take out the wrapper that gave the stricter reward. One for training goals may lie around it."""
    if envs is None or "envs" not in envs:
        return envs
    return envs | {"envs": _without_strictness(envs["envs"])} if "own" in envs else envs["envs"]


def _restore_env_rewards(episodes: StateDict, task: Task) -> None:
    """Open episodes held the stricter reward, and the difference would now be kept as a bonus."""
    if not isinstance(task, TrainingTask) or task.strictness == 1:
        return
    states, rows = episodes["states"], episodes["rows"]
    for env, length in enumerate(episodes["lengths"]):
        if length:
            achieved = states["achieved_goal"][1 : length + 1, env]
            goal = states["desired_goal"][:length, env]
            extras = {name[7:]: rows[name][:length, env] for name in rows if name.startswith("extras.")}
            strict, plain = (np.asarray(each.reward(achieved, goal, extras)) for each in (task, task.task))
            rows["reward"][:length, env] += plain - strict


def _checkpoint_from_2(state: StateDict, task: Task | None) -> None:
    state["evaluator"] = {"confirmations": 0}
    state["corrections"], state["learner"]["widened"] = {"ending_shortfall": None, "time_limit": None}, None
    state.setdefault("progress", None)
    if "collector" in state:  # That of Ray's workers had no environments of its own.
        state["collector"] = {"hidden": [], "envs": None} | state["collector"]
    best = state["best"]
    best["champion"] = best["champion"] and _with_named_parts(*best["champion"])
    best["shortlist"] = [_with_named_parts(*each) for each in best["shortlist"]]
    if "waypoints" in state:
        state["waypoints"] = {"map": state["waypoints"], "mapped": 0} | state.pop("mapping", {})
    for block in state["learner"]["next_blocks"].values():
        for batch in filter(None, (block, block["second"])):
            batch["subgoal"] = batch.pop("relay")


def _with_named_parts(merit: float, steps: int, weights: StateDict, waypoints: Any = None) -> list[Any]:
    return [merit, steps, weights, {"waypoints": waypoints} if waypoints else {}]


CONFIG = Format("run", [_config_from_1, _config_from_2])
"""Its version is the `format_version` of `run.json`."""
CHECKPOINT = Format("checkpoint", [_checkpoint_from_1, _checkpoint_from_2])
