"""For every key, a value of the wrong type or range gets a refusal of one line that names the key."""

import dataclasses
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from herl.config import limits
from herl.config.compose import Composer, config_folder
from herl.config.overrides import PATH_KEYS
from herl.config.resolve import TARGET, locate, options
from herl.config.settings import SECTIONS, STAGES, RunSettings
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
SIGNED = ("agent.target_entropy",)


def wrong_values(key, annotation):
    members = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    types = {NoneType if member is Any else get_origin(member) or member for member in members}
    types |= {int} if float in types else set()
    wrong = [value for kind, values in OF_TYPE.items() if kind not in types for value in values]
    if list in types or tuple in types:
        of_text = "str" in str(annotation)
        wrong = [value for value in wrong if value[0] != "["] + OF_TYPE[list][of_text:]
    if int in types:
        wrong += ["nan", "-inf", "-1e300", *["-1"] * (key not in SIGNED)]
        wrong += ["inf", "1e300"] * (key not in limits.UNBOUNDED)
    if key in limits.MOST:
        wrong += [f"[{limits.MOST[key] + 1}]" if tuple in types else str(limits.MOST[key] + 1)]
    return wrong


def mistakes():
    """By key: the class that has it, and wrong values for it. Any text is a path."""
    owners = [([], "", RunSettings), *(([], f"{name}.", target) for name, target in SECTIONS.items())]
    for stage in STAGES:
        paths = {
            yaml.safe_load(file.read_bytes()).get(TARGET) for file in (config_folder() / stage).glob("*")
        }
        for path in sorted(paths - {None}):
            owners.append(([f"{stage}.{TARGET}={path}"], f"{stage}.", locate(path, stage)))
    found = {}
    for choice, prefix, target in owners:
        types = get_type_hints(target if dataclasses.is_dataclass(target) else target.__init__)
        for name in options(target):
            if (key := prefix + name) not in PATH_KEYS:
                found.setdefault(key, (choice, wrong_values(key, types[name])))
    return found


def test_every_key_refuses_wrong_values():
    with Composer() as composer:
        cases = mistakes()
        assert len(cases) > 100
        assert limits.MOST.keys() - cases.keys() == {"env.kwargs.max_episode_steps"}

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


@pytest.mark.slow
def test_every_number_that_has_no_sign_refuses_a_negative_one():
    with Composer() as composer:
        for key, (choice, values) in mistakes().items():
            if "-1" in values:
                with pytest.raises(InputError, match=key):
                    composer.compose([*choice, f"{key}=-1"])
