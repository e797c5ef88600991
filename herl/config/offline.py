"""The options that `dataset=` rules out."""

from collections.abc import Collection

from herl.config.settings import Config
from herl.envs.registry import NO_ENV
from herl.errors import require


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
