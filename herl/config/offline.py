"""The options that `dataset=` brings along, and those that it rules out."""

from collections.abc import Collection, Sequence

from herl.config.overrides import is_set, key_of
from herl.config.settings import Config
from herl.envs.registry import NO_ENV
from herl.errors import require


def with_offline_options(
    overrides: Sequence[str], merged: Config, given: Collection[str], is_stock: bool
) -> Sequence[str]:
    """With a dataset, the default agent is IQL, and the default environment is none instead of FetchReach.

    Args:
        merged: What the YAML files hold.
        given: The keys that were typed, or that a file sets.
        is_stock: Whether the primary config is herl's own.
    """
    if not is_set("dataset", overrides, otherwise=bool(merged.get("dataset"))):
        return overrides
    keys = set(map(key_of, overrides))
    agent = [] if {"agent", "agent._target_"} & set(given) else ["agent=iql"]
    env = ["env=custom"] if is_stock and not keys & {"env", "experiment"} else []
    return [*env, *agent, *overrides]


def check_offline(config: Config, typed: Collection[str]) -> None:
    if not config["dataset"]:
        require(
            config["total_updates"] is None,
            "total_updates is the budget of a run on a dataset. Give dataset=FILE, or set total_steps.",
        )
        return
    require(
        "total_steps" not in typed or "total_updates" in typed,
        "A run on a dataset takes no environment steps. Give total_updates instead of total_steps.",
    )
    collecting = {
        "curriculum=none": config["curriculum"],
        "ray.collectors=0": config["ray"]["collectors"],
        **{f"demonstrations.{key}=null": value for key, value in config["demonstrations"].items()},
    }
    fixes = " ".join(fix for fix, is_needed in collecting.items() if is_needed)
    require(not fixes, f"A run on a dataset learns from that alone, and collects nothing. Set {fixes}.")
    require(
        config["env"]["id"] != NO_ENV or not config["films"]["every"],
        "Videos need an environment. Give env.id, or set films.every=null.",
    )
