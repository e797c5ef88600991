"""What the code that builds a run can ask of a `Config`."""

import pickle
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field

from herl.agents import DDPG
from herl.api.arguments import compose_call
from herl.errors import InputError
from tests.toy_envs import PointReach


def composed(*overrides, env="A-v0", **keywords):
    return compose_call(env, overrides, keywords, None)


@dataclass(kw_only=True, eq=False)
class Cautious(DDPG):
    caution: Annotated[float, Field(gt=0, le=1)] = 0.1
    bias: float = 0.0


def unchanged(batch, first, last):
    return batch


def test_herl_chooses_only_what_the_user_left_open():
    config = composed("agent.tau=0.3", "sampler=uniform", "replay={n_step:1}", "goals.future=0.5")
    wanted = {"agent": "dqn", "agent.tau": 0.9, "sampler": "prioritized", "replay.n_step": 3}
    chosen = config.with_defaults(wanted | {"replay.gamma": 0.9, "goals.original": 0.7})
    assert (chosen.agent["_target_"], chosen.agent["tau"]) == ("herl.agents.DQN", 0.3)
    assert (chosen.sampler, chosen.goals) == (config.sampler, config.goals)
    assert (chosen.replay.n_step, chosen.replay.gamma, chosen.env.num_envs) == (1, 0.9, 16)
    assert chosen.is_open("replay.gamma")
    assert config.replay.gamma is None


def test_an_update_sets_any_key_and_is_checked():
    config = composed("seed=1", "sampler=uniform").updated({"sampler.alpha": 0.5, "sampler": "prioritized"})
    assert (config.sampler["alpha"], config.updated({"seed": 2}).seed) == (0.5, 2)
    with pytest.raises(InputError, match="seed must be at least 0"):
        config.updated({"seed": -1})


def test_nothing_of_a_saved_config_is_open(train, toy):
    config = composed(env=None, resume=train(*toy, "total_steps=4"))
    assert not config.is_new
    assert config.with_defaults({"replay.n_step": 3, "agent": "sac"}) == config


def test_python_values_stay_values():
    kwargs = {"a.b": "${text}", "word": "null", "ratio": 1.0, "table": [{"x, y": np.float32(0.5)}]}
    config = composed(**{"env.kwargs": kwargs}, total_steps=1e3)
    assert (config.env.kwargs, config.total_steps) == (kwargs, 1000)
    assert isinstance(config.env.kwargs["ratio"], float)


def test_the_objects_travel_with_the_config():
    config = composed(env=PointReach, agent={"_target_": Cautious}, replay={"transform": unchanged})
    copy = pickle.loads(pickle.dumps(config))
    assert copy == config
    assert (copy.env_source, copy.locate(copy.agent["_target_"])) == (PointReach, Cautious)
    assert copy.build(copy.replay)["transform"](7, None, None) == 7


def test_a_target_gets_the_offered_arguments_that_it_takes():
    config = composed(sampler=lambda seed, size=2: (seed, size))
    assert config.build(config.sampler, seed=1, device="cpu") == (1, 2)


def test_a_class_of_ones_own_is_held_to_its_annotations_alone():
    assert composed("agent.bias=-1", agent=Cautious).agent["bias"] == -1
    with pytest.raises(InputError, match=r"agent\.caution must be at most 1, not 2"):
        composed("agent.caution=2", agent=Cautious)
