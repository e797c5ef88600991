"""Small tasks and episodes whose rows can be recognized in a batch."""

import dataclasses

import numpy as np

from herl.replay import Batch, Episode, FunctionTask, ReplayBuffer, State


def reached(achieved, goal, extras=None):
    """Only the first number of a goal counts, so the second can say where the goal came from."""
    return np.abs(achieved[:, 0] - goal[:, 0]) < 0.5


def line_task(ends_on_success=False):
    return FunctionTask(lambda *pair: reached(*pair) - 1.0, reached if ends_on_success else None, (-1, 0))


def walk(positions, goal=99.0, number=0, **changes):
    """State t observes (number, t) and achieves (position, number). Its goal is (goal, -1 - number)."""
    steps, numbers = np.arange(len(positions), dtype=float), np.full(len(positions), float(number))
    achieved = np.stack([positions, numbers], axis=1)
    desired = np.stack([np.broadcast_to(goal, len(positions)), -1 - numbers], axis=1)
    states = State(np.stack([numbers, steps], axis=1), achieved, desired)
    episode = Episode(states, steps[:-1, None], reached(achieved[1:], desired[:-1]) - 1.0)
    return dataclasses.replace(episode, **changes)


def filled(lengths, capacity=1000, **options):
    """A buffer of numbered episodes in which state t is at position t."""
    buffer = ReplayBuffer(capacity, line_task(), **options)
    buffer.add_episodes(walk(np.arange(length + 1), number=number) for number, length in enumerate(lengths))
    return buffer


def assert_frequencies(values, weights):
    """Whole numbers from 0 occur in proportion to `weights`: within five standard errors, or never if 0."""
    values, expected = np.ravel(values).astype(int), np.divide(weights, np.sum(weights))
    found = np.bincount(values, minlength=len(expected)) / len(values)
    assert len(found) == len(expected), found
    assert (np.abs(found - expected) <= 5 * np.sqrt(expected * (1 - expected) / len(values))).all(), found


def assert_same(first, second):
    """Equal bit for bit, through batches, episodes, dicts and lists."""
    if isinstance(first, Batch | Episode):
        assert_same(vars(first), vars(second))
    elif isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(first, second, strict=True)
