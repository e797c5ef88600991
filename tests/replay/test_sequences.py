import numpy as np

from herl.replay import GoalMixture, PrioritizedSampler, Sequences
from herl.structure import Reflection, Symmetry
from tests.replay.worlds import assert_frequencies, filled, walk


def test_sequences_have_burn_in_padding_and_the_memory_of_their_first_row():
    buffer = filled([], sequence=Sequences(length=5, burn_in=2))
    buffer.add_episode(walk(np.arange(9), extras={"memory": np.arange(8.0)[:, None] * [1, 10]}))
    batch = buffer.sample(40, 3)
    assert batch.ids.shape == (3, 40)
    for row, states, weights in [
        (0, [0, 1, 2, 3, 4], [1, 1, 1, 1, 1]),
        (4, [1, 2, 3, 4, 5], [0, 0, 1, 1, 1]),
        (7, [4, 5, 6, 7, 8], [0, 0, 1, 1, 0]),
    ]:
        at = tuple(np.argwhere(batch.ids == row)[0])
        assert batch.state.observation[at][:, 1].tolist() == states
        assert batch.next_state.observation[at][:, 1].tolist() == np.minimum(np.add(states, 1), 8).tolist()
        assert batch.weight[at].tolist() == weights
        assert batch.extras["memory"][at].tolist() == [states[0], 10 * states[0]]


def test_a_sequence_has_one_goal_and_trains_on_the_row_that_was_drawn():
    batch = filled([1, 12, 3], sequence=Sequences(4, 1), goals=GoalMixture(episode=1)).sample(300)
    goals, (episodes, steps) = batch.state.desired_goal, batch.state.observation.transpose(2, 0, 1)
    assert (goals == goals[:, :1]).all()
    assert (goals[..., 1] == episodes).all()
    trained = batch.weight > 0
    np.testing.assert_array_equal((batch.reward == 0)[trained], (goals[..., 0] == steps + 1)[trained])
    ids = np.array([0, 1, 13])[episodes.astype(int)] + steps
    assert ((ids == batch.ids[:, None]) & trained).any(axis=1).all()


def test_n_step_sequences_say_how_far_each_row_looks():
    batch = filled([4], sequence=Sequences(4, 3), n_step=3, gamma=0.5, goals=GoalMixture(final=1)).sample(1)
    assert batch.extras["steps"].tolist() == [[3, 3, 2, 1]]
    assert batch.reward.tolist() == [[-1.75, -1.5, -1, 0]]


def test_a_sequences_priority_ignores_burn_in_and_padding():
    buffer = filled([8], sequence=Sequences(5, 2), sampler=PrioritizedSampler(alpha=1, epsilon=1e-9))
    buffer.update_priorities([[7]], [[[500, 500, -10, 2, 500]]])
    assert_frequencies(buffer.sample(20_000).ids, [1] * 7 + [0.9 * 10 + 0.1 * 6])


def test_a_sequence_is_reflected_as_a_whole():
    backwards = Symmetry(Reflection.of(2, [1]), Reflection.of(2), Reflection.of(1))
    steps = filled([2], sequence=Sequences(3, 0), symmetries=[backwards]).sample(50).state.observation[..., 1]
    assert set(map(tuple, steps)) == {(0, 1, 2), (0, -1, -2)}
