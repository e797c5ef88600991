"""Any option of one group trains with any option of another."""

import itertools
import math

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from herl.config.compose import Composer
from herl.config.consent import foreign_effects
from herl.config.groups import config_folder
from herl.runs.progress import read_progress

GROUPS = {
    group: sorted(file.stem for file in (config_folder() / group).glob("*.yaml"))
    for group in ("agent", "goals", "selector", "sampler", "window")
} | {"replay.n_step": ["1", "3"]}
GROUPS["agent"].remove("gcbc")  # It has no critic, and runs with the others in tests/datasets.
EVERY_RUN = [
    tuple(f"{group}={option}" for group, option in zip(GROUPS, options, strict=True))
    for options in itertools.product(*GROUPS.values())
]


def runs_covering_every_pair():
    pairs = {run: set(itertools.combinations(run, 2)) for run in EVERY_RUN}
    missing = set().union(*pairs.values())
    while missing:
        run = max(EVERY_RUN, key=lambda run: len(pairs[run] & missing))
        missing -= pairs[run]
        yield run


FURTHER = [
    ("second_goals=task", "actor_sampler=prioritized", f"agent={agent}", "selector=cher")
    for agent in GROUPS["agent"]
    if agent != "dqn"
] + [("second_goals=task", "agent=dqn", "selector=cher")]


@pytest.mark.parametrize("options", [*runs_covering_every_pair(), *FURTHER], ids=" ".join)
def test_every_pair_of_options_trains(train, toy, options):
    env = ["env.id=tests.discrete_envs:Board"] if "agent=dqn" in options else []
    last = read_progress(train(*toy, *env, "total_steps=200", *options))[-1]
    assert last["updates"] == 10
    assert 0 < last["critic_loss"] < math.inf


@pytest.mark.parametrize("preset", sorted(file.stem for file in (config_folder() / "env").glob("*.yaml")))
def test_a_typed_option_wins_over_each_preset(preset):
    with Composer() as composer:
        typed = ("agent=sac", "goals=final", "selector=none", "sampler=prioritized", "window=all")
        plain = composer.compose(["env=custom", "env.id=A-v0", *typed])
        config = composer.compose(
            [*typed, "agent.hidden=[7]", "replay.n_step=5", f"env={preset}", "env.id=A-v0"]
        )
    for group in ("goals", "selector", "sampler", "window"):
        assert getattr(config, group) == getattr(plain, group)
    assert config.agent["_target_"] == "herl.agents.SAC"
    assert (config.agent["hidden"], config.replay.n_step) == ((7,), 5)


@pytest.mark.parametrize(
    ("experiment", "task", "rotation_only"),
    [
        ("cher_reach", "FetchReach", False),
        ("cher_hand_reach", "HandReach", False),
        ("cher_egg", "EggFull", False),
        ("cher_block", "BlockRotateXYZ", True),
        ("cher_pen", "PenRotate", True),
    ],
)
def test_the_papers_experiments_have_their_task_and_a_baseline_one_override_away(
    experiment, task, rotation_only
):
    with Composer() as composer:
        config, baseline = (
            composer.compose([f"experiment={experiment}", *more]) for more in ([], ["selector=none"])
        )
    assert task in config.env.id
    assert (config.selector["group_size"], config.selector["rotation_only"]) == (64, rotation_only)
    assert config.selector["proximity"] == "achieved"
    assert config.selector["max_weight"] == pytest.approx((1 + 1e-4) ** (50 * 40), abs=0.01)
    assert config.replay.capacity >= config.total_steps
    shortcuts = (config.env.reduced_physics, config.replay.shaping, config.actions.relative)
    assert (*shortcuts, config.replay.n_step) == (False, 0, None, 1)
    assert config.recipe == "plain"
    assert baseline.to_yaml() == config.updated({"selector": None}).to_yaml()


@pytest.mark.parametrize("agent", ["ddpg", "tqc", "recurrent"])
def test_a_critic_learns_what_its_actions_do_to_the_goal(train, toy, agent):
    learning = ("learning.updates_per_step=1", "agent.learning_rate=0.01", "inputs.goal=relative")
    run = train(*toy, *learning, f"agent={agent}", "agent.dynamics_weight=100")
    board = EventAccumulator(str(run)).Reload()
    # Predicting no change would leave over 0.01.
    assert 0 < board.Scalars("loss/dynamics")[-1].value < 0.005


def test_no_preset_or_option_of_herls_needs_consent():
    for file in config_folder().rglob("*.yaml"):
        values = yaml.safe_load(file.read_bytes())
        values.pop("defaults", None)
        assert values == {"_target_": None} or not foreign_effects(values), file
