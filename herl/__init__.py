"""Goal-conditioned reinforcement learning with hindsight replay."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from herl import errors
from herl.training.callbacks import Callback

if TYPE_CHECKING:
    from torch import nn

    from herl.agents.policy import Policy
    from herl.api.train import Result
    from herl.evaluation.rollout import Score

__all__ = ["Callback", "errors", "evaluate", "load_policy", "train"]

# The functions import late, so that `herl.replay`, the workers and `herl --help` do without torch.


def train(
    env: Any = None,
    *,
    overrides: Sequence[str] = (),
    callbacks: Sequence[Callback] = (),
    config_dir: str | Path | None = None,
    trust: bool = False,
    **settings: Any,
) -> "Result":
    """Train a policy as `herl train` does. Returns its `policy`, `run_dir`, `success_rate` and `env_steps`.

    Args:
        env: A preset's name, a Gymnasium id, a class or other factory, or an instance, which is then the
            only one used. By default, FetchReach.
        overrides: Anything that the command line takes, such as `["agent=sac", "replay.n_step=3"]`.
        callbacks: Instances of `herl.Callback`.
        config_dir: A folder with your own GROUP/NAME.yaml.
        trust: Let a run from elsewhere import the code and connect to the servers that it names.
        settings: The config's top-level keys, such as `total_steps=50_000` or `agent="sac"`. A section takes
            a dict, as in `replay={"n_step": 3}`, and a group also takes a class of your own.

    Raises:
        herl.errors.HerlError: With the cause and the fix of a mistake.
    """
    started, here = perf_counter(), Path.cwd()
    from herl.api import train as api
    from herl.api.arguments import compose_call
    from herl.config.consent import trusting

    with trusting(trust):
        config = compose_call(env, overrides, settings, config_dir)
    return api.train(config, started, callbacks or (), config.typed, here)


def evaluate(
    policy: "Policy | str | Path",
    env: Any = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    replay: Sequence[int] | None = None,
    overrides: Sequence[str] = (),
    workers: int = 0,
    trust: bool = False,
) -> "Score":
    """Score a policy as `herl eval` does, on episodes that no run has seen. The score has a `success_rate`.

    Args:
        policy: A policy, a run folder or a policy's file.
        env: As for `train`. By default, the environment that the policy was trained on.
        seed: Picks the episodes.
        replay: The seeds of episodes to play in their place, as in `score.outcomes`.
        overrides: Of `env.kwargs` and `task`, on top of the run's own, and of `perturb`.
        workers: Processes that simulate.
        trust: Let a policy from elsewhere import the code that it names.
    """
    from herl.api import evaluate as api
    from herl.api.arguments import listed
    from herl.api.train import plain_torch
    from herl.config.consent import trusting

    overrides, seeds = listed(overrides), api.scoring_seeds(episodes, seed, replay)
    with trusting(trust), plain_torch():
        opened, perturb = api.open_policy(policy), api.read_perturbations(overrides)
        return api.evaluate(opened, api.open_env(opened, env, overrides), seeds, workers, perturb)


def load_policy(path: str | Path, network: "nn.Module | None" = None) -> "Policy":
    """Load a run's latest policy, or a policy's file. An agent of your own needs its `deployed` network."""
    from herl.api import loading

    return loading.load_policy(path, network)
