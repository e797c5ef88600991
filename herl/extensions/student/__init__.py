"""The student, which `task.training_only` brings: a policy that does without some entries of the observation.

The run's agent becomes its teacher, which reads those entries and no images.
"""

from dataclasses import replace

import numpy as np

from herl.agents import Agent
from herl.building import Extension
from herl.building.replay import plain_buffer
from herl.core import Array, Batch, EnvSpec, Episode, State, Stateful, Step, require
from herl.extensions.student.agent import TeacherAndStudent
from herl.replay import GoalMixture
from herl.training.collector import Sink
from herl.training.learner import BlockSampler


class Student(Extension):
    def wrap_agent(self, agent: Agent) -> Agent:
        require(
            not agent.traits.hidden_size,
            "With task.training_only, a student without a hidden state imitates the agent, so the agent can "
            "have none either. Set agent=ddpg, and stack frames if the policy needs the past.",
        )
        return TeacherAndStudent(agent, self.plan)

    def wrap_sink(self, sink: Sink) -> Sink:
        spec, goals = self.plan.description.spec, GoalMixture(original=1, future=1 if self.plan.task else 0)
        self.buffer = plain_buffer(self.plan, spec, "student's replay", goals=goals)
        return TwoBuffers(sink, self.buffer, spec)

    def other_blocks(self) -> dict[str, BlockSampler]:
        return {"student_block": self._sample}

    def _sample(self, teacher_size: int, teacher_count: int) -> Batch:
        settings = self.plan.config.student
        return self.buffer.sample(settings.batch_size, max(1, round(teacher_count * settings.update_share)))

    def add_saved(self, saved: dict[str, Stateful]) -> None:
        saved["student's buffer"] = self.buffer


class TwoBuffers:
    """Stores each step in both. The teacher's gets no images, so it is as fast as in a run without any."""

    def __init__(self, teacher: Sink, student: Sink, spec: EnvSpec) -> None:
        self.teacher, self.student = teacher, student
        self._images = slice(spec.without_images().observation_size, spec.observation_size)

    def add_vector_step(self, state: State, action: Array, step: Step) -> None:
        blind = replace(step, reached=self._strip(step.reached))
        self.teacher.add_vector_step(self._strip(state), action, blind)
        self.student.add_vector_step(state, action, step)

    def add_episodes(self, episodes: list[Episode]) -> None:
        self.teacher.add_episodes([replace(each, states=self._strip(each.states)) for each in episodes])
        self.student.add_episodes(episodes)

    def close_open_episodes(self) -> None:
        self.teacher.close_open_episodes()
        self.student.close_open_episodes()

    def _strip(self, state: State) -> State:
        return state._replace(observation=np.delete(state.observation, self._images, axis=-1))
