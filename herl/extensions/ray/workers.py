"""Joining a Ray cluster that is already up, and the actors that play rounds on it."""

import logging
import signal
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self

from herl.core.imports import require_extra
from herl.core.stopping import is_overdue
from herl.errors import HerlError, InputError, RunError, require
from herl.extensions.ray.rounds import Rollout, RolloutWorker, Round

SECONDS_TO_WAIT = 30
RETRIES = 20
"""How often work is begun again after its process died. Without a limit, a crashing simulator would loop."""


def connect(address: str, cores: int) -> None:
    """Refuse a cluster with fewer than `cores`, where the work would wait for ever."""
    require_extra("ray", "A Ray cluster", "ray")
    import ray

    if not ray.is_initialized():
        on_termination = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ray.exceptions.AuthenticationError, RuntimeError, ConnectionError, ValueError) as error:
            advice = "Start one with `ray start --head`, or give its HOST:PORT as ray.address."
            raise InputError(f"Cannot join a Ray cluster at '{address}': {error}\n{advice}") from error
        # Ray's own handler would exit without saving.
        signal.signal(signal.SIGTERM, on_termination)
    offered = int(ray.cluster_resources().get("CPU", 0))
    require(
        offered >= cores,
        f"This needs {cores} cores of the Ray cluster, which has {offered}. "
        "Add a node with `ray start --address=HOST:PORT`, or lower ray.collectors or cores.",
    )


class RayWorkers:
    """Rollout workers on a cluster, one core each. Ray replaces a lost one and repeats its round."""

    def __init__(self, make_worker: Callable[[], RolloutWorker], collectors: int, address: str) -> None:
        connect(address, collectors)
        import ray

        # Ray spends task retries while it has yet to notice that a node is gone, so restarts set the limit.
        options = {"max_restarts": RETRIES, "max_task_retries": -1, "scheduling_strategy": "SPREAD"}
        remote = ray.remote(num_cpus=1, **options)(RemoteWorker)
        self._ray, self._actors = ray, [remote.remote(make_worker) for _ in range(collectors)]
        self._pending: list[Any] = []

    def send(self, request: Round, seeds: Sequence[int]) -> None:
        """Begin a round, with one seed for each worker."""
        # Stored once, so the weights travel once to each node.
        shared = self._ray.put(request)
        self._pending = [self._actors[at].play.remote(shared, seed) for at, seed in enumerate(seeds)]

    def receive(self) -> list[Rollout] | None:
        """Wait a while for the round. Rollouts come in the order of the seeds; None if some are late."""
        for _ in range(SECONDS_TO_WAIT):
            _, late = self._ray.wait(self._pending, num_returns=len(self._pending), timeout=1)
            if not late or is_overdue():
                break
        if late:
            print(
                f"Waiting for {len(late)} collectors. `ray status` shows whether they lack cores.", flush=True
            )
            return None
        try:
            return list(self._ray.get(self._pending))
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), HerlError):
                raise cause from None
            raise RunError(f"A collector failed: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._actors:
            self._ray.kill(actor)


class RemoteWorker:
    """Builds its worker at the first round, so that a mistake reaches the user as that round's error."""

    def __init__(self, make_worker: Callable[[], RolloutWorker]) -> None:
        self._worker = cache(make_worker)

    def play(self, request: Round, seed: int) -> Rollout:
        return self._worker().play(request, seed)
