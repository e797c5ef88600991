"""The curriculum, which `curriculum=frontier` switches on: training pursues rarely achieved goals."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from herl.building import Extension
from herl.building.plan import Plan
from herl.core import Array, Stateful, VectorEnv, require
from herl.evaluation.rollout import Score
from herl.extensions.curriculum.episodes import Onwards, Roaming, WithFrontierGoals
from herl.extensions.curriculum.frontier import Frontier
from herl.training.callbacks import Callback, Run
from herl.training.exploration import Explorer
from herl.training.logging.tensorboard import BLUE, GREY, ORANGE, Board, MapView, Picture


class Curriculum(Extension):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.frontier, task = plan.config.build(plan.config.curriculum), plan.description.task
        require(isinstance(self.frontier, Frontier), "curriculum must be frontier or none.")
        require(task, f"A curriculum chooses goals, and {plan.agent_spec.id} has none. Set curriculum=none.")
        self.frontier.attach(task, plan.description.tolerance)

    def add_stages(self, stages: dict[str, Any]) -> None:
        stages["goals"].source = self.frontier.relabel

    def wrap_envs(self, envs: VectorEnv) -> VectorEnv:
        assert self.plan.description.task
        self.envs = WithFrontierGoals(envs, self.plan.description.task, self.frontier)
        return self.envs

    def explorers(self) -> dict[str, Explorer]:
        if self.plan.config.waypoints:
            return {"roaming": Roaming(self.envs)}
        return {"onwards": Onwards(self.envs.wandering)}

    def callbacks(self, board: Board) -> Iterable[Callback]:
        return [FrontierMap(board, self.frontier)]

    def add_saved(self, saved: dict[str, Stateful]) -> None:
        saved["frontier"] = self.frontier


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

    def draw(self, run: Run, score: Score) -> None:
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
