"""A picture in TensorBoard of the goals that the curriculum chose."""

import numpy as np

from herl.core.types import Array, GoalTask
from herl.replay import ReplayBuffer
from herl.training.callbacks import Run
from herl.training.learner import Learner
from herl.training.logging.tensorboard import Board, Picture

CELLS, PIXELS_PER_CELL = 48, 6
WANTED_INK, CHOSEN_INK = np.array([0.8, 0.45, 0.1]), np.array([0.0, 0.5, 1.0])
"""What each takes from white paper, which leaves blue and orange."""


class GoalMap(Picture):
    """The goals of the latest batches in orange, over the goals that those transitions really had in blue.

    It looks along the two coordinates in which goals vary most at first, and keeps that view.
    """

    name = "the map of goals"

    def __init__(self, board: Board, learner: Learner, buffer: ReplayBuffer, task: GoalTask) -> None:
        self.board, self.learner, self.buffer, self.task = board, learner, buffer, task
        self._view: tuple[Array, Array] | None = None

    def draw(self, run: Run) -> None:
        batch, buffer = self.learner.latest_block, self.buffer
        if batch is None:
            return
        chosen = (
            batch.state.desired_goal if batch.subgoal is None else batch.state.desired_goal[~batch.subgoal]
        )
        # Some of the transitions may have been overwritten since.
        wanted = buffer.read(np.maximum(batch.ids, buffer.ids.start)).state.desired_goal
        points = [self.task.embed(goals.reshape(-1, goals.shape[-1])) for goals in (wanted, chosen)]
        self.board.writer.add_image(
            "curriculum/chosen_goals", self.image(*points), run.steps, dataformats="HWC"
        )

    def image(self, wanted: Array, chosen: Array) -> Array:
        """An RGB image in [0, 1] of embedded goals [N, E]."""
        if self._view is None:
            both = np.concatenate([wanted, chosen])
            axes = np.sort(np.resize(np.argsort(-both.var(axis=0)), 2))
            low, high = np.percentile(both[:, axes], [1, 99], axis=0)
            radius = 0.75 * (high - low).max() or 1.0
            self._view = axes, (low + high)[:, None] / 2 + [-radius, radius]
        axes, bounds = self._view
        image = np.ones((CELLS, CELLS, 3))
        for points, ink in ((wanted, WANTED_INK), (chosen, CHOSEN_INK)):
            counts = np.histogram2d(points[:, axes[0]], points[:, axes[1]], CELLS, bounds)[0].T[::-1]
            image *= 1 - np.sqrt(counts / max(counts.max(), 1))[..., None] * ink
        return image.repeat(PIXELS_PER_CELL, axis=0).repeat(PIXELS_PER_CELL, axis=1)
