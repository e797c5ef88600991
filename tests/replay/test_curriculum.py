import numpy as np
import pytest

from herl.replay import CurriculumSelector, Episode, FunctionTask, GoalMixture, ReplayBuffer, State
from herl.replay.samplers import PrioritizedSampler
from herl.replay.selector import greedy, similarity
from tests.replay.worlds import filled, line_task, walk


def objective(kernel, bonus, chosen):
    return bonus[chosen].sum() + kernel[chosen].max(axis=0).sum()


def plain_greedy(kernel, bonus, picks):
    chosen = []
    for _ in range(picks):
        left = [index for index in range(len(bonus)) if index not in chosen]
        chosen.append(max(left, key=lambda index: objective(kernel, bonus, [*chosen, index])))
    return chosen


def problems(groups, width):
    random = np.random.default_rng(0)
    return similarity(random.normal(size=(groups, 3, width)), 1.0), random.random((groups, width))


def scattered(selector, task=None):
    """One-step episodes that start at (1, 1), want (0, 0) and end all over the unit square."""
    task = task or FunctionTask(lambda achieved, goal, _: np.zeros(len(goal)))
    buffer = ReplayBuffer(400, task, goals=GoalMixture(final=1), selector=selector)
    for end in np.random.default_rng(0).random((400, 2)):
        states = State(np.zeros((2, 1)), np.array([[1, 1], end]), np.zeros((2, 2)))
        buffer.add_episode(Episode(states, np.zeros(1), np.zeros(1)))
    return buffer


def nearest_neighbour_distance(goals):
    distances = np.linalg.norm(goals[:, :, None] - goals[:, None], axis=-1)
    return np.sort(distances, axis=-1)[..., 1].mean()


def test_with_every_candidate_tried_it_matches_plain_greedy():
    kernel, bonus = problems(groups=5, width=14)
    chosen, covered = greedy(kernel, bonus, 8, 14, np.random.default_rng(0))
    for group in range(5):
        assert chosen[group].tolist() == plain_greedy(kernel[group], bonus[group], 8)
        np.testing.assert_array_equal(covered[group], kernel[group, chosen[group]].max(axis=0))


def test_three_trials_beat_random_choice_on_the_objective():
    (kernel, bonus), random = problems(groups=30, width=64), np.random.default_rng(0)
    chosen, _ = greedy(kernel, 0 * bonus, 16, 3, random)
    wins = [
        objective(each, np.zeros(64), picks) > objective(each, np.zeros(64), random.permutation(64)[:16])
        for each, picks in zip(kernel, chosen, strict=True)
    ]
    assert sum(wins) >= 28


def test_the_last_candidates_can_be_chosen_and_none_twice():
    chosen, _ = greedy(*problems(groups=20, width=6), 6, 3, np.random.default_rng(0))
    assert (np.sort(chosen) == np.arange(6)).all()


def test_similarity_is_a_gaussian_as_wide_as_the_gaps_between_neighbours():
    points = np.array([5.0, 7.0, 20.0, 22.0])
    expected = np.exp(-np.square(points[:, None] - points) / (2 * (1.5 * 2) ** 2))
    np.testing.assert_allclose(similarity(points[None, None], 1.5)[0], expected, atol=1e-9)


def test_duplicate_goals_are_wholly_similar():
    same = np.full((1, 3, 10), 1.3, np.float32)
    assert (similarity(same, 1.0) == 1).all()
    same[0, 0, 5:] = 1.4
    np.testing.assert_allclose(similarity(same, 1.0)[0], np.kron(np.eye(2), np.ones((5, 5))), atol=1e-4)


def test_batches_move_from_diverse_to_close_as_the_weight_grows():
    buffer = scattered(CurriculumSelector(group_size=32, weight=1e-3, growth=0.2, max_weight=1000))
    early, early_metrics = buffer.sample(32, 20).state.desired_goal, buffer.metrics()
    buffer.sample(32, 60), buffer.metrics()
    late, late_metrics = buffer.sample(32, 20).state.desired_goal, buffer.metrics()
    plain = buffer.sample_unselected(640).state.desired_goal.reshape(20, 32, 2)
    assert nearest_neighbour_distance(early) > 1.15 * nearest_neighbour_distance(plain)
    assert np.linalg.norm(late, axis=-1).mean() < 0.85 * np.linalg.norm(early, axis=-1).mean()
    assert late_metrics["curriculum/weight"] == pytest.approx(1000)
    assert late_metrics["curriculum/proximity"] > early_metrics["curriculum/proximity"]
    assert late_metrics["curriculum/diversity"] < early_metrics["curriculum/diversity"]


def test_the_weight_grows_geometrically_and_is_bounded():
    weights = CurriculumSelector(weight=2, growth=0.5, max_weight=10).weights(np.array([0, 2, 10**12]))
    np.testing.assert_allclose(weights, [2, 4.5, 10])


@pytest.mark.parametrize(("proximity", "corner"), [("desired", 0), ("achieved", 1)])
def test_proximity_is_to_the_desired_or_the_achieved_goal(proximity, corner):
    buffer = scattered(CurriculumSelector(ratio=8, trials=20, weight=100, proximity=proximity))
    np.testing.assert_allclose(buffer.sample(64).state.desired_goal.mean(axis=0), corner, atol=0.3)


def test_distances_are_those_of_the_tasks_embedding():
    class SecondNumberTurns(FunctionTask):
        def embed(self, goals, rotation_only=False):
            return goals[..., 1:] if rotation_only else goals

    selector = CurriculumSelector(ratio=8, trials=20, weight=100, rotation_only=True)
    task = SecondNumberTurns(lambda achieved, goal, _: np.zeros(len(goal)))
    means = scattered(selector, task).sample(256).state.desired_goal.mean(axis=0)
    np.testing.assert_allclose(means, [0.5, 0.08], atol=0.1)


@pytest.mark.parametrize(("size", "ratio"), [(1, 1), (2, 1.2), (33, 2), (101, 3.5)])
def test_any_batch_size_and_ratio_keeps_rows_with_their_goals(size, ratio):
    state = (
        filled([3] * 9, goals=GoalMixture(final=1), selector=CurriculumSelector(ratio)).sample(size, 3).state
    )
    assert state.desired_goal.shape == (3, size, 2)
    np.testing.assert_array_equal(state.desired_goal[..., 1], state.observation[..., 0])


def test_rejected_new_rows_do_not_keep_the_greatest_priority():
    sampler, selector = PrioritizedSampler(alpha=1), CurriculumSelector(trials=64, weight=100)
    buffer = ReplayBuffer(200, line_task(), goals=GoalMixture(final=1), sampler=sampler, selector=selector)
    near = buffer.add_episode(walk([98] * 101), priority=50)
    buffer.update_priorities(near, np.ones(100))
    buffer.add_episode(walk([0] * 11))
    # The ten far rows begin as five sixths of the candidates, and get no error even when they are chosen.
    shares = [np.mean(buffer.sample(32).ids >= 100) for _ in range(5)]
    assert shares[0] > 0.4
    assert shares[-1] == 0
