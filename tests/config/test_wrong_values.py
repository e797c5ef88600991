"""For every key, a value of the wrong type or range gets a refusal of one line that names the key."""

from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from herl.config.compose import Composer
from herl.config.groups import DEFAULT_OPTIONS, packaged_options
from herl.config.keys import RunSettings
from herl.config.overrides import PATH_KEYS
from herl.config.schema import TARGET, keys_of, locate
from herl.config.settings import SECTIONS
from herl.errors import InputError

OF_TYPE = {
    bool: ["true", "false"],
    int: ["0", "1"],
    float: ["0.5"],
    str: ["abc", "yes", "'3'"],
    list: ["[a]", "[true,true]", "[[1]]"],
    dict: ["{a:1}"],
    NoneType: ["null"],
}
SIGNED = ("agent.target_entropy", "arm.table_height")
UNBOUNDED = (
    *("inputs.clip", "agent.smoothing_clip", "checkpoints.every_seconds"),
    *("sampler.max_travel", "sampler.threshold", "selector.bandwidth"),
)
MOST = {
    1: ["agent.tau", "agent.averaging", "actions.scale"],
    2: ["actions.relative"],
    64: ["images.shift"],
    100: ["selector.ratio", "perturb.action_delay"],
    1000: ["env.action_repeat", "replay.n_step", "agent.critics", "agent.quantiles", "selector.trials"],
    4096: ["cores", "waypoints", "selector.group_size"],
    10_000: ["ray.collectors", "agent.sequence_length"],
    16_384: ["env.num_envs", "agent.memory", "images.features"],
    262_144: ["learning.batch_size"],
    1_000_000: [
        "task.max_episode_steps",
        "sampler.horizon",
        "sampler.rows",
        "window.horizon",
        "window.period",
    ],
    100_000_000: ["goals.pool_size"],
}
"""Values beyond these would exhaust the memory or never finish."""


def types_of(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return types_of(arguments[0])
    if origin in (Union, UnionType):
        return set().union(*map(types_of, arguments))
    return {NoneType if annotation is Any else origin or annotation}


def wrong_values(key, annotation):
    types = types_of(annotation)
    types |= {int} if float in types else set()
    types |= {NoneType} if key == "env.id" else set()
    wrong = [value for kind, values in OF_TYPE.items() if kind not in types for value in values]
    if list in types or tuple in types:
        of_text = "[str" in str(annotation)
        wrong = [value for value in wrong if value[0] != "["] + OF_TYPE[list][of_text:]
    if int in types:
        wrong += ["nan", "-inf", "-1e300"]
        wrong += [] if key in SIGNED else ["-1"]
        wrong += [] if key in UNBOUNDED else ["inf", "1e300"]
    return wrong


def mistakes():
    """By key: the override that chooses its class, and wrong values for it. Any text is a path."""
    owners = [([], "", RunSettings), *(([], f"{name}.", owner) for name, owner in SECTIONS.items())]
    for group in DEFAULT_OPTIONS:
        for path in sorted({values[TARGET] for values in packaged_options(group).values()} - {None}):
            owners.append(([f"{group}.{TARGET}={path}"], f"{group}.", locate(path, {})))
    found = {}
    for choice, prefix, owner in owners:
        for name, each in keys_of(owner).items():
            if (key := prefix + name) not in PATH_KEYS:
                found.setdefault(key, (choice, wrong_values(key, each.annotation)))
    return found


def test_every_key_refuses_wrong_values():
    with Composer() as composer:
        cases = mistakes()
        assert len(cases) > 100

        pairs = [(key, choice, value) for key, (choice, values) in cases.items() for value in values]

        @settings(max_examples=60, derandomize=True, deadline=None, database=None)
        @given(st.sampled_from(pairs))
        @example(("stop_at_success", [], "false"))
        @example(("learning.updates_per_step", [], "inf"))
        @example(("replay.n_step", [], "1e6"))
        def check(case):
            key, choice, value = case
            with pytest.raises(InputError) as refusal:
                composer.compose([*choice, f"{key}={value}"])
            [message] = str(refusal.value).splitlines()
            assert key in message

        check()


def test_a_size_beyond_its_limit_is_refused():
    cases = mistakes()
    with Composer() as composer:
        for most, keys in MOST.items():
            for key in keys:
                with pytest.raises(InputError, match=rf"{key}.* at most {most:,}"):
                    composer.compose([*cases[key][0], f"{key}={most + 1}"])
        for mistake in "agent.hidden=[16385]", "env.kwargs.max_episode_steps=1e7":
            with pytest.raises(InputError, match=mistake.partition("=")[0]):
                composer.compose([mistake])


@pytest.mark.slow
def test_every_number_that_has_no_sign_refuses_a_negative_one():
    with Composer() as composer:
        for key, (choice, values) in mistakes().items():
            if "-1" in values:
                with pytest.raises(InputError, match=key):
                    composer.compose([*choice, f"{key}=-1"])
