"""Ray actors that play rounds."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from herl.core.stopping import is_overdue
from herl.errors import HerlError, RunError
from herl.extensions.ray.connection import RETRIES, connect
from herl.extensions.ray.rounds import Rollout, RolloutWorker, Round

SECONDS_TO_WAIT = 30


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

    def __len__(self) -> int:
        return len(self._actors)

    def send(self, request: Round, seeds: Sequence[int]) -> None:
        # Stored once, so the weights travel once to each node.
        shared = self._ray.put(request)
        self._pending = [
            actor.play.remote(shared, seed) for actor, seed in zip(self._actors, seeds, strict=True)
        ]

    def receive(self) -> list[Rollout] | None:
        for _ in range(SECONDS_TO_WAIT):
            _, late = self._ray.wait(self._pending, num_returns=len(self), timeout=1)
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
        self._make_worker = make_worker
        self._worker: RolloutWorker | None = None

    def play(self, request: Round, seed: int) -> Rollout:
        self._worker = self._worker or self._make_worker()
        return self._worker.play(request, seed)
