"""The buffer against a slow, obvious one, through random episodes, wraps, updates and reloads."""

import numpy as np
import pytest

from herl.replay import GoalMixture, PrioritizedSampler, RecentWindow, ReplayBuffer
from tests.replay.worlds import line_task, walk

GAMMA = 0.9


class Reference:
    def __init__(self, capacity, ends_on_success):
        self.capacity, self.ends_on_success = capacity, ends_on_success
        self.rows, self.priorities = {}, {}
        self.next_id, self.greatest = 0, 1.0

    def add(self, episode, penalty, crashed):
        for t in range(len(episode.reward)):
            self.rows[self.next_id] = (episode, t, penalty, crashed)
            self.priorities[self.next_id] = self.greatest
            self.next_id += 1
        while len(self.rows) > self.capacity:
            oldest = self.rows[min(self.rows)][0]
            self.rows = {key: row for key, row in self.rows.items() if row[0] is not oldest}

    def update(self, ids, errors):
        for row, error in zip(ids, errors, strict=True):
            if row in self.rows:
                self.priorities[row] = (abs(error) + 0.01) ** 0.7
                self.greatest = max(self.greatest, self.priorities[row])

    def transition(self, row, goal, n_step):
        episode, t, penalty, crashed = self.rows[row]
        observation, achieved, desired = episode.states
        original = goal[1] < 0
        assert goal.tolist() in ([desired[t].tolist()] if original else achieved[t + 1 :].tolist())
        reward, discount, end = 0.0, 1.0, t
        while discount and end < min(t + n_step, len(episode.reward)):
            success = achieved[end + 1, 0] == (desired[end] if original else goal)[0]
            reward += discount * (success - 1.0 + penalty[end])
            end += 1
            ended = (success and self.ends_on_success) or (crashed and end == len(episode.reward))
            discount *= 0 if ended else GAMMA
        next_goal = desired[end] if original else goal
        return [
            *observation[t],
            *achieved[t],
            *observation[end],
            *achieved[end],
            *next_goal,
            reward,
            discount,
        ]


def random_episode(random, number, longest, ends_on_success):
    length = random.integers(1, longest + 1)
    goal = random.integers(4, size=length + 1 if random.random() < 0.3 else 1)
    plain = walk(random.integers(4, size=length + 1), goal, number)
    won = ends_on_success and plain.reward[-1] == 0
    crashed = not won and random.random() < 0.3
    penalty = -random.random(length) * (random.random() < 0.3)
    return type(plain)(plain.states, plain.action, plain.reward + penalty, won or crashed), penalty, crashed


@pytest.mark.parametrize("seed", range(16))
def test_the_buffer_agrees_with_the_reference(seed, tmp_path):
    random = np.random.default_rng(seed)
    capacity, n_step, recent = (int(random.integers(1, high)) for high in (50, 5, 60))
    ends_on_success = seed % 2 == 0

    def make():
        stages = {
            "goals": GoalMixture(original=1, future=2, final=1),
            "sampler": PrioritizedSampler(alpha=0.7, epsilon=0.01),
            "window": RecentWindow(eta=0.01, min_rows=recent),
        }
        return ReplayBuffer(capacity, line_task(ends_on_success), gamma=GAMMA, n_step=n_step, **stages)

    buffer, reference, earlier = make(), Reference(capacity, ends_on_success), []
    for number in range(50):
        episode, penalty, crashed = random_episode(random, number, min(capacity, 9), ends_on_success)
        buffer.add_episode(episode)
        reference.add(episode, penalty, crashed)
        errors = random.normal(size=len(earlier))
        if earlier:
            buffer.update_priorities(earlier, errors)
            reference.update(earlier, errors)
        if random.random() < 0.1:
            buffer.save(tmp_path / "buffer")
            buffer = make()
            buffer.load(tmp_path / "buffer")
        assert list(buffer.ids) == list(reference.rows)

        batch, window = buffer.sample(12, beta=0.5), list(reference.rows)[-recent:]
        assert set(batch.ids) <= set(window)
        pairs = zip(batch.ids, batch.state.desired_goal, strict=True)
        found = np.column_stack([*batch.state[:2], *batch.next_state, batch.reward, batch.discount])
        np.testing.assert_allclose(found, [reference.transition(*pair, n_step) for pair in pairs], atol=1e-5)
        least = min(reference.priorities[row] for row in window)
        weights = [(least / reference.priorities[row]) ** 0.5 for row in batch.ids]
        np.testing.assert_allclose(batch.weight, weights, rtol=1e-5)
        earlier = sorted(set(batch.ids))
