"""Your own sampler and goal strategy, plugged into training from the repository's root:

    herl train sampler._target_=examples.own_stage.LateRows sampler.tries=3
    herl train goals.custom=0.5 'goals.strategy={_target_:examples.own_stage.halfway_goal,_partial_:true}'

Run as a script, it uses them from Python.
"""

import numpy as np

from herl.replay import Episode, FunctionTask, GoalMixture, ReplayBuffer, Sampler, State


class LateRows(Sampler):
    """Favours the ends of episodes: each transition is the latest of `tries` uniform ones."""

    def __init__(self, tries: int = 2) -> None:
        self.tries = tries

    def draw(self, request):
        ids, _ = super().draw(request._replace(size=request.size * self.tries))
        rows = self.store.rows(ids.reshape(-1, request.size, self.tries))
        latest = (rows.state - rows.first).argmax(axis=-1, keepdims=True)
        return np.take_along_axis(rows.ids, latest, axis=-1)[..., 0], None


def halfway_goal(store, rows, random):
    """The goal achieved halfway between each transition and the end of its episode."""
    return store.achieved((rows.state + 1 + rows.final) // 2)


if __name__ == "__main__":
    task = FunctionTask(lambda achieved, goal, extras: (achieved == goal).all(axis=1) - 1.0)
    buffer = ReplayBuffer(100, task, sampler=LateRows(), goals=GoalMixture(custom=1, strategy=halfway_goal))
    path = np.arange(21)[:, None]
    buffer.add_episode(Episode(State(path, path, np.full_like(path, 99)), np.ones(20), np.full(20, -1)))
    batch = buffer.sample(8)
    print("steps:", batch.state.observation[:, 0], "goals:", batch.state.desired_goal[:, 0])
