import numpy as np
import pytest

from herl.errors import InputError
from herl.replay import (
    EnergySampler,
    EpisodeSampler,
    ImpactSampler,
    MovingSampler,
    PrioritizedSampler,
    RecentWindow,
    ReplayBuffer,
    Sampler,
)
from herl.replay.samplers import PriorityTree
from tests.replay.worlds import assert_frequencies, assert_same, filled, line_task, walk

SAMPLERS = [Sampler, PrioritizedSampler, EnergySampler, MovingSampler, ImpactSampler, EpisodeSampler]


def drawn(buffer, **options):
    """Many rows, counted from the oldest. The batches are small because rows of one batch may be related."""
    return np.concatenate([buffer.sample(10, 10, **options).ids for _ in range(60)]) - buffer.ids.start


def wrapped(paths, sampler, **options):
    """A full buffer of these paths, after other episodes have gone round it."""
    buffer = ReplayBuffer(sum(len(path) - 1 for path in paths), line_task(), sampler=sampler, **options)
    buffer.add_episodes([walk([0, 50, 100, 150])] * 23 + [walk(path) for path in paths])
    return buffer


def exact_priorities(**options):
    return PrioritizedSampler(**{"alpha": 1.0, "epsilon": 1e-12} | options)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_buffer_of_one_row_can_be_sampled(sampler):
    assert filled([1, 1], capacity=1, sampler=sampler()).sample(3).ids.tolist() == [1, 1, 1]


def test_uniform_rows_include_the_newest():
    assert_frequencies(drawn(filled([3, 4, 2, 3], capacity=10)), [1] * 9)


def test_energy_draws_episodes_by_their_capped_travel():
    buffer = wrapped([[0, 0, 0], [0, 1, 0], [0, 50]], EnergySampler(max_travel=6, uniform=0))
    assert_frequencies(drawn(buffer), [0, 0, 1, 1, 6])


def test_moving_mixes_moving_rows_travelled_episodes_and_the_rest():
    sampler = MovingSampler(share=0.5, threshold=0.5, horizon=2, travel_share=0.6, max_travel=3)
    buffer = wrapped([[0, 0, 0, 1, 1], [0, 0, 0], [0, 9]], sampler)
    moving, travelled = np.array([0, 1, 1, 0, 0, 0, 1]) / 3, np.array([1, 1, 1, 1, 0, 0, 12]) / 16
    assert_frequencies(drawn(buffer), 0.5 * moving + 0.3 * travelled + 0.2 / 7)


def test_impacts_favours_the_rows_around_a_strike_and_not_those_that_coast():
    sampler = ImpactSampler(share=0.5, threshold=0.5, horizon=2, travel_share=0)
    buffer = wrapped([[0, 0, 0, 4, 7, 9, 10], [0, 9]], sampler)
    assert_frequencies(drawn(buffer), 0.5 * np.array([0, 1, 1, 1, 0, 0, 1]) / 4 + 0.5 / 7)


def test_no_place_in_a_batch_favours_moving_rows():
    buffer = wrapped([[0] * 20, [0, 9]], MovingSampler(travel_share=0))
    first_places = [buffer.sample(8).ids[0] == buffer.ids[-1] for _ in range(300)]
    assert_frequencies(first_places, [0.475, 0.525])


@pytest.mark.parametrize("sampler", [EnergySampler, MovingSampler, ImpactSampler])
def test_rows_are_uniform_while_nothing_has_moved(sampler):
    assert_frequencies(drawn(wrapped([[1, 1, 1, 1], [2, 2]], sampler())), [1] * 4)


def test_episode_batches_hold_equally_likely_episodes_with_several_rows_each():
    batch = filled([1, 9, 2], sampler=EpisodeSampler(rows=3)).sample(12, 1000)
    episodes, steps = batch.state.observation.reshape(1000, 3, 4, 2).transpose(3, 1, 0, 2)
    assert (episodes == episodes[0]).all()
    assert_frequencies(episodes[0], [1, 1, 1])
    assert_frequencies(steps[episodes == 1], [1] * 9)


def test_whole_episodes_follow_one_another():
    lengths = [1, 4, 2]
    batch = filled(lengths, sampler=EpisodeSampler(rows=None)).sample(9, 50)
    for rows in batch.state.observation.astype(int).tolist():
        while rows:
            number = rows[0][0]
            assert rows[: lengths[number]] == [[number, t] for t in range(lengths[number])][: len(rows)]
            rows = rows[lengths[number] :]


def test_priorities_set_frequencies_and_importance_weights():
    buffer = wrapped([[0, 1, 2], [0, 1, 2]], PrioritizedSampler(alpha=0.5, epsilon=1))
    buffer.update_priorities(np.reshape(buffer.ids, (2, 2)), [[0, -3], [8, 15]])
    assert_frequencies(drawn(buffer), [1, 2, 3, 4])
    batch = buffer.sample(50, beta=0.5)
    np.testing.assert_allclose(batch.weight, (batch.ids - buffer.ids.start + 1) ** -0.5, rtol=1e-6)


def test_beta_follows_its_schedule_batch_by_batch():
    buffer = filled([2], sampler=exact_priorities(beta=0, beta_updates=2))
    buffer.update_priorities([0, 1], [1, 4])
    np.testing.assert_allclose(buffer.sample(30, 4).weight.min(axis=1), [1, 0.5, 0.25, 0.25], rtol=1e-6)


def test_new_rows_get_the_greatest_priority_or_a_given_one():
    buffer = filled([2], sampler=exact_priorities())
    buffer.update_priorities([0, 1], [1, 5])
    buffer.add_episode(walk([0, 1]))
    buffer.add_episode(walk([0, 1, 2]), priority=[2, 3])
    assert_frequencies(drawn(buffer), [1, 5, 5, 2, 3])


def test_an_update_for_an_overwritten_row_is_dropped():
    buffer = filled([2, 2, 2], capacity=4, sampler=exact_priorities())
    buffer.update_priorities([0, 2], [100, 3])
    assert_frequencies(drawn(buffer), [3, 1, 1, 1])


def test_channels_have_their_own_priorities_beside_uniform_rows():
    buffer = filled([3], sampler=exact_priorities(), actor_sampler=exact_priorities())
    buffer.add_channel("later", exact_priorities())
    expected = {None: [4, 1, 1], "actor": [1, 4, 1], "later": [1, 1, 4]}
    for channel, errors in expected.items():
        buffer.update_priorities([0, 1, 2], errors, channel)
    for channel, weights in (expected | {"uniform": [1, 1, 1]}).items():
        assert_frequencies(drawn(buffer, channel=channel), weights)
    with pytest.raises(InputError, match="Did you mean 'actor'"):
        buffer.sample(1, channel="actors")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda buffer: buffer.update_priorities([0, 1], [5, np.nan]), "NaN"),
        (lambda buffer: buffer.update_priorities([0, 1], [5]), "shape"),
        (lambda buffer: buffer.update_priorities([0, 3], [5, 5]), "not ids"),
        (lambda buffer: buffer.add_episode(walk([0, 1]), priority=-1), "negative"),
        (lambda buffer: buffer.add_episode(walk([0, 1]), priority=np.nan), "NaN"),
    ],
)
def test_bad_priorities_change_nothing(call, cause):
    buffer = filled([3], sampler=PrioritizedSampler())
    before = buffer.state_dict()
    with pytest.raises(InputError, match=cause):
        call(buffer)
    assert_same(buffer.state_dict(), before)


@pytest.mark.parametrize("size", [1, 17, 5000, 70_000])
def test_the_tree_agrees_with_a_plain_array(size):
    random, tree, plain = np.random.default_rng(size), PriorityTree(size), np.zeros(size)
    for _ in range(25):
        slots = np.unique([*random.integers(size, size=1 + size // 10), np.where(plain, plain, 1e9).argmin()])
        plain[slots] = random.integers(0, 10**6, len(slots)) * (random.random(len(slots)) < 0.8)
        plain[slots[0]] += 1
        tree.set(slots, plain[slots])
        assert tree.min() == plain[plain > 0].min()
        mass = np.floor(random.random(50) * plain.sum())
        np.testing.assert_array_equal(tree.find(mass), plain.cumsum().searchsorted(mass, side="right"))
        start, stop = np.sort(random.integers(size + 1, size=2))
        part = plain[start:stop]
        assert tree.sum(stop) - tree.sum(start) == part.sum()
        assert tree.min(start, stop) == part[part > 0].min(initial=np.inf)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_batch_of_a_block_has_its_own_recent_window(sampler):
    window = RecentWindow(eta=0.5 ** (4 / 1000) + 1e-9, min_rows=7, period=4)
    buffer = filled([10] * 21, capacity=80, sampler=sampler(), window=window)
    ids = np.concatenate([buffer.sample(3000, 3).ids, buffer.sample(3000, 2).ids])
    assert (buffer.ids.stop - ids.min(axis=1)).tolist() == [40, 20, 10, 7, 40]
    assert (ids.max(axis=1) == buffer.ids[-1]).all()


def test_priorities_are_compared_within_a_window_that_spans_the_wrap():
    window = RecentWindow(eta=0.5, min_rows=4)
    buffer = filled([2] * 4, capacity=6, sampler=exact_priorities(), window=window)
    buffer.update_priorities(buffer.ids, [1, 90, 2, 4, 6, 8])
    assert_frequencies(drawn(buffer), [0, 0, 2, 4, 6, 8])
    batch = buffer.sample(50, beta=1)
    np.testing.assert_allclose(batch.weight, 1 / (batch.ids - 3), rtol=1e-6)


def test_an_adaptive_window_opens_as_returns_stall():
    buffer = filled([], window=RecentWindow(eta=0.9, adaptive=True, horizon=5))

    def eta_after(returns):
        buffer.add_episodes(walk([0, 1], reward=np.array([float(value)])) for value in returns)
        buffer.sample(1)
        return buffer.metrics()["replay/eta"]

    assert eta_after(range(30)) == pytest.approx(0.9)
    assert 0.93 < eta_after([29] * 15) < 0.99
    assert eta_after([0] * 5) == 1


@pytest.mark.parametrize(
    "wrong", [lambda ids: ids + 5, lambda ids: ids - 5, lambda ids: ids[0], lambda ids: 1.0 * ids]
)
def test_ids_that_are_not_stored_are_refused(wrong):
    class Careless(Sampler):
        def draw(self, request):
            return wrong(super().draw(request)[0]), None

    with pytest.raises(InputError, match=r"Careless\.draw must return"):
        filled([8], sampler=Careless()).sample(64)


def test_a_priority_given_with_a_step_waits_for_its_episode_even_across_a_save(capsys):
    first, second = (ReplayBuffer(10, sampler=PrioritizedSampler(alpha=1, epsilon=0)) for _ in range(2))
    first.add(0, 0, 0, 1, priority=3)
    first.add(7, 0, 0, 8, env=1, priority=5)
    first.add(1, 0, 0, 2)
    second.load_state_dict(first.state_dict())
    second.add(4, 0, 0, 5, priority=2)
    assert "new episode" in capsys.readouterr().err
    second.close_open_episodes()
    second.add_transitions([0, 0], [0, 0], [0, 0], [1, 1], priority=[4, 0])
    assert_frequencies(drawn(second), [3, 1, 2, 5, 4, 0])


def test_new_transitions_get_a_fixed_priority_if_one_is_set_and_the_greatest_can_be_read():
    sampler = PrioritizedSampler(alpha=2, epsilon=0.5, initial_priority=0.5)
    buffer = filled([2], sampler=sampler)
    buffer.update_priorities([0], [-2.5])
    buffer.add_episode(walk([0, 1]))
    assert sampler.max_priority == pytest.approx(2.5)
    assert_frequencies(drawn(buffer), [9, 1, 1])


@pytest.mark.parametrize(
    ("errors", "frequencies"), [([0, 2, 1], [0, 8, 1]), ([0, 0, 0], [1, 1, 1]), ([1, 1e200, 1], [0, 1, 0])]
)
def test_extreme_priorities_give_finite_weights(errors, frequencies):
    buffer = filled([3], sampler=PrioritizedSampler(alpha=3, epsilon=0))
    buffer.update_priorities([0, 1, 2], errors)
    assert_frequencies(drawn(buffer), frequencies)
    assert np.isfinite(buffer.sample(50).weight).all()
