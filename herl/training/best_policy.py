"""Keeping the best policy of a run beside the latest."""

import math
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from herl.agents import Policy
from herl.agents.state import from_arrays, to_arrays
from herl.core.types import StateDict
from herl.core.waiting import Abandoned
from herl.evaluation.evaluator import Evaluator
from herl.evaluation.rollout import Score
from herl.runs.folder import BEST_POLICY_FILE
from herl.training.callbacks import Callback, Run

SHORTLIST = 3


class Candidate(NamedTuple):
    merit: float
    """The success rate, or the mean return where the environment reports no success."""
    env_steps: int
    weights: Any
    waypoints: Any = None


class BestPolicy(Callback):
    """A policy becomes the champion only by a full evaluation, never by a small one.

    Small evaluations merely fill a shortlist. When the run ends, those on it that seem better than the
    champion are scored in full on fresh episodes. Until there is a champion, the shortlist's head is saved.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.champion: Candidate | None = None
        self.shortlist: list[Candidate] = []

    def on_evaluation(self, run: Run, score: Score) -> None:
        weights, waypoints = run.policy.network.state_dict(), run.policy.waypoints
        its_map = None if waypoints is None else to_arrays(waypoints.state_dict())
        candidate = Candidate(_merit(score), run.steps, to_arrays(weights), its_map)
        if run.status == "solved":
            # None of them passed a confirmation.
            self.shortlist = []
        if score.episodes >= self.evaluator.final_episodes:
            self._challenge(candidate)
        else:
            self.shortlist = sorted([*self.shortlist, candidate], key=_rank, reverse=True)[:SHORTLIST]
        if self.best is candidate:
            run.policy.save(run.run_dir / BEST_POLICY_FILE)

    def on_end(self, run: Run) -> None:
        with suppress(Abandoned):
            while self.shortlist and run.status != "interrupted":
                candidate = self.shortlist[0]
                if not self.champion or candidate.merit > self.champion.merit:
                    with run.clock.phase("evaluating"):
                        score = self.evaluator.score_in_full(_policy(run, candidate), candidate.env_steps)
                    self._challenge(candidate._replace(merit=_merit(score)))
                self.shortlist.pop(0)
        if self.best:
            _policy(run, self.best).save(run.run_dir / BEST_POLICY_FILE)

    @property
    def best(self) -> Candidate | None:
        return self.champion or next(iter(self.shortlist), None)

    def _challenge(self, candidate: Candidate) -> None:
        self.champion = max(self.champion or candidate, candidate, key=_rank)

    def state_dict(self) -> StateDict:
        return {"champion": self.champion, "shortlist": self.shortlist}

    def load_state_dict(self, state: StateDict) -> None:
        self.champion = state["champion"] and Candidate(*state["champion"])
        self.shortlist = [Candidate(*each) for each in state["shortlist"]]


def _merit(score: Score) -> float:
    if not score.episodes:
        return 0.0
    return float(score.returns.mean()) if math.isnan(score.success_rate) else score.success_rate


def _rank(candidate: Candidate) -> tuple[float, int]:
    """The later of two equals wins."""
    return candidate.merit, candidate.env_steps


def _policy(run: Run, candidate: Candidate) -> Policy:
    policy = deepcopy(run.policy)
    policy.network.load_state_dict(from_arrays(candidate.weights))
    if candidate.waypoints and policy.waypoints is not None:
        policy.waypoints.load_state_dict(from_arrays(candidate.waypoints))
    return policy
