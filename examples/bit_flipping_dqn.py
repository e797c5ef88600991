"""herl's replay in someone else's training loop: a DQN in plain NumPy learns to flip bits to match a target.

Random play almost never finds the target, so this is learned only with hindsight.

    python examples/bit_flipping_dqn.py
"""

import numpy as np

from herl.replay import FunctionTask, GoalMixture, PrioritizedSampler, ReplayBuffer, State


def matches(achieved, goal, extras=None):
    return (achieved == goal).all(axis=-1)


class QNetwork:
    """One hidden layer, trained by RMSprop."""

    def __init__(self, bits, random, hidden=64):
        self.weights = [random.normal(0, bits**-0.5, (bits + 1, hidden)), np.zeros((hidden, bits))]
        self.squares = [np.zeros_like(weight) for weight in self.weights]

    def forward(self, state):
        wrong = state.observation != state.desired_goal
        inputs = np.concatenate([wrong, np.ones_like(wrong[..., :1])], axis=-1) * 2.0 - 1
        hidden = np.maximum(inputs @ self.weights[0], 0)
        return inputs, hidden, hidden @ self.weights[1]

    def update(self, batch):
        """Take one step towards the batch's targets and return its TD errors."""
        target = batch.reward + batch.discount * self.forward(batch.next_state)[2].max(axis=1)
        inputs, hidden, values = self.forward(batch.state)
        taken = np.eye(values.shape[1])[batch.action]
        errors = (values * taken).sum(axis=1) - target.clip(-10, 0)
        slope = taken * (batch.weight * errors)[:, None]
        gradients = [inputs.T @ (slope @ self.weights[1].T * (hidden > 0)), hidden.T @ slope]
        for weight, square, gradient in zip(self.weights, self.squares, gradients, strict=True):
            square += 0.01 * (gradient**2 - square)
            weight -= 0.003 * gradient / (np.sqrt(square) + 1e-8)
        return errors


def play(network, bits, random, buffer=None):
    """Play one episode and say whether it was won. With a buffer, explore and store the steps."""
    start, target = random.integers(2, size=(2, bits), dtype=np.uint8)
    state = State(start, start, target)
    for step in range(bits):
        explore = buffer is not None and random.random() < 0.2
        action = random.integers(bits) if explore else network.forward(state)[2].argmax()
        flipped = state.observation ^ (np.arange(bits) == action)
        next_state, won = State(flipped, flipped, target), matches(flipped, target)
        if buffer is not None:
            buffer.add(state, action, won - 1.0, next_state, terminated=won, truncated=step == bits - 1)
        if won:
            return True
        state = next_state
    return False


def train(bits, hindsight, episodes=300, seed=0):
    """The success rate after training."""
    task = FunctionTask(reward=lambda *pair: matches(*pair) - 1.0, terminated=matches)
    goals = GoalMixture(future=1, replay_k=4 if hindsight else 0)
    buffer = ReplayBuffer(10_000, task, gamma=0.9, goals=goals, sampler=PrioritizedSampler(), seed=seed)
    random = np.random.default_rng(seed)
    network = QNetwork(bits, random)
    for _ in range(episodes):
        play(network, bits, random, buffer)
        for _ in range(3):
            batch = buffer.sample(64)
            buffer.update_priorities(batch.ids, network.update(batch))
    return np.mean([play(network, bits, random) for _ in range(100)])


if __name__ == "__main__":
    print(f"Success with hindsight: {train(12, True):.2f}, without: {train(12, False):.2f}")
