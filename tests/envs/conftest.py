from contextlib import ExitStack, closing
from functools import cache

import gymnasium
import pytest

from herl.envs import describe, make_vector_env


@pytest.fixture(scope="session")
def described():
    """`describe`, once for each id."""
    return cache(describe)


@pytest.fixture
def make():
    """`make_vector_env`, closed after the test."""
    with ExitStack() as cleanup:
        yield lambda *args, **kwargs: cleanup.enter_context(closing(make_vector_env(*args, **kwargs)))


@pytest.fixture
def register(monkeypatch):
    """Gives a class an id for the length of the test."""

    def add(entry_point, max_episode_steps=20):
        record = gymnasium.envs.registration.EnvSpec(
            "Trial-v0", entry_point, max_episode_steps=max_episode_steps
        )
        monkeypatch.setitem(gymnasium.registry, record.id, record)
        return record.id

    return add
