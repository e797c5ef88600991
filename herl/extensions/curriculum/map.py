"""The frontier's progress in TensorBoard."""

import numpy as np

from herl.core.types import Array
from herl.evaluation.rollout import Score
from herl.extensions.curriculum.frontier import Frontier
from herl.training.callbacks import Run
from herl.training.logging.tensorboard import BLUE, GREY, ORANGE, Board, MapView, Picture


class FrontierMap(Picture):
    """Landmarks in grey, darker with more visits, under recently desired goals in blue and pursued in orange.

    It also adds the frontier's metrics to `run.metrics`, so it precedes the callback that logs those.
    """

    name = "the map of the frontier"

    def __init__(self, board: Board, frontier: Frontier) -> None:
        self.board, self.frontier = board, frontier

    def on_evaluation(self, run: Run, score: Score) -> None:
        run.metrics |= self.frontier.metrics()
        super().on_evaluation(run, score)

    def draw(self, run: Run) -> None:
        if len(self.frontier.landmarks):
            self.board.writer.add_image("curriculum/map", self.image(), run.env_steps, dataformats="HWC")

    def image(self) -> Array:
        frontier = self.frontier
        layers: list = [(frontier.embed(frontier.landmarks), GREY, np.log1p(frontier.visits))]
        if desired := [each.desired for each in frontier.recent]:
            layers.append((frontier.embed(np.vstack(desired)), BLUE, None))
        if pursued := [each.pursued for each in frontier.recent if not each.is_own]:
            layers.append((frontier.embed(np.vstack(pursued)), ORANGE, None))
        points = np.vstack([points for points, _, _ in layers])
        return MapView(points, margin=2 * frontier.radius).draw(layers)
