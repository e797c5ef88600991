"""Keeping the best policy of a run beside the latest."""

import math
from contextlib import suppress
from copy import deepcopy
from heapq import nlargest
from typing import NamedTuple

from herl.agents import Policy
from herl.agents.state import from_arrays, to_arrays
from herl.core import Abandoned, StateDict
from herl.evaluation.evaluator import Evaluator
from herl.evaluation.rollout import Score
from herl.runs.folder import BEST_POLICY_FILE
from herl.training.callbacks import Callback, Run

SHORTLIST = 3


class Candidate(NamedTuple):
    merit: float
    """The success rate, or the mean return where the environment reports no success."""
    steps: int
    weights: StateDict
    parts: dict[str, StateDict]
    """The tensors of the policy's parts, which training may change as it does the weights."""

    def rank(self) -> tuple[float, int]:
        """Of two policies with the same merit, the later one wins."""
        return self.merit, self.steps

    def to_policy(self, latest: Policy) -> Policy:
        policy = deepcopy(latest)
        policy.network.load_state_dict(from_arrays(self.weights))
        for name in self.parts.keys() & policy.parts.keys():
            policy.parts[name].load_state_dict(from_arrays(self.parts[name]))
        return policy


class BestPolicy(Callback):
    """Saves the champion, which is the best of the policies that had a full evaluation.

    Small evaluations only fill a shortlist. When the run ends, the policies on it that seem better than the
    champion are scored in full on fresh episodes. Until there is a champion, the shortlist's best is saved.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.champion: Candidate | None = None
        self.shortlist: list[Candidate] = []

    @property
    def best(self) -> Candidate | None:
        return self.champion or next(iter(self.shortlist), None)

    def on_evaluation(self, run: Run, score: Score) -> None:
        parts = {name: part.state_dict() for name, part in run.policy.parts.items()}
        candidate = Candidate(_merit(score), run.steps, *to_arrays([run.policy.network.state_dict(), parts]))
        if run.status == "solved":
            self.shortlist = []  # None of those policies passed a confirmation.
        if score.episodes >= self.evaluator.final_episodes:
            self._challenge(candidate)
        else:
            self.shortlist = nlargest(SHORTLIST, [*self.shortlist, candidate], key=Candidate.rank)
        if self.best is candidate:
            run.policy.save(run.run_dir / BEST_POLICY_FILE)

    def on_end(self, run: Run) -> None:
        with suppress(Abandoned):
            while self.shortlist and run.status != "interrupted":
                candidate = self.shortlist[0]
                if not self.champion or candidate.merit > self.champion.merit:
                    with run.clock.phase("evaluating"):
                        score = self.evaluator.score_in_full(candidate.to_policy(run.policy), candidate.steps)
                    self._challenge(candidate._replace(merit=_merit(score)))
                self.shortlist.pop(0)
        if self.best:
            self.best.to_policy(run.policy).save(run.run_dir / BEST_POLICY_FILE)

    def _challenge(self, candidate: Candidate) -> None:
        self.champion = max(self.champion or candidate, candidate, key=Candidate.rank)

    def state_dict(self) -> StateDict:
        return {"champion": self.champion, "shortlist": self.shortlist}

    def load_state_dict(self, state: StateDict) -> None:
        self.champion = state["champion"] and Candidate(*state["champion"])
        self.shortlist = [Candidate(*each) for each in state["shortlist"]]


def _merit(score: Score) -> float:
    if not score.episodes:
        return 0.0
    return score.mean_return if math.isnan(score.success_rate) else score.success_rate
