"""The experience of a teacher and its student, and their batches."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from herl.agents.student import StudentSettings
from herl.core.spec import EnvSpec
from herl.core.types import Array, Batch, Episode, Replay, State, Step
from herl.replay import ReplayBuffer
from herl.training.learner import Learner


class TwoBuffers:
    """Stores each step in both. The teacher's gets no images, so it is as fast as in a run without any."""

    def __init__(self, teacher: ReplayBuffer, student: ReplayBuffer, spec: EnvSpec) -> None:
        self.teacher, self.student = teacher, student
        self._images = slice(spec.without_images().observation_size, spec.observation_size)

    def add_vector_step(self, state: State, action: Array, step: Step) -> None:
        blind = replace(step, reached=self._strip(step.reached))
        self.teacher.add_vector_step(self._strip(state), action, blind)
        self.student.add_vector_step(state, action, step)

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        episodes = list(episodes)
        self.teacher.add_episodes(self.for_teacher(episodes))
        self.student.add_episodes(episodes)

    def close_open_episodes(self) -> None:
        self.teacher.close_open_episodes()
        self.student.close_open_episodes()

    def for_teacher(self, episodes: Iterable[Episode]) -> list[Episode]:
        return [replace(episode, states=self._strip(episode.states)) for episode in episodes]

    def _strip(self, state: State) -> State:
        return state._replace(observation=np.delete(state.observation, self._images, axis=-1))


class TeachingLearner(Learner):
    """Samples a block for the student with each one for the teacher."""

    def __init__(self, student: Replay, settings: StudentSettings, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._student, self._settings = student, settings

    def _sample(self, due: float) -> dict[str, Batch]:
        blocks = super()._sample(due)
        count = max(1, round(len(blocks["block"].ids) * self._settings.update_share))
        with self.clock.phase("sampling"):
            return blocks | {"student_block": self._student.sample(self._settings.batch_size, count)}
