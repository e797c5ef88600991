"""Joining a Ray cluster that is already up, and running objects on it."""

import logging
import signal
from functools import partial
from itertools import count
from typing import Any

from herl.core import HerlError, InputError, RunError, abandon_if_overdue, require, require_extra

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
    advice = "Add a node with `ray start --address=HOST:PORT`, or lower ray.collectors or cores."
    require(offered >= cores, f"This needs {cores} cores of the Ray cluster, which has {offered}. {advice}")


class Actors:
    """Objects with a method `play`, on one core of the cluster each. Ray replaces a lost one by a new one."""

    def __init__(self, make: partial, collectors: int, address: str) -> None:
        connect(address, collectors)
        import ray

        # Ray spends task retries while it has yet to notice that a node is gone, so restarts set the limit.
        options = {"max_restarts": RETRIES, "max_task_retries": -1, "scheduling_strategy": "SPREAD"}
        remote = ray.remote(num_cpus=1, **options)(make.func)
        self._ray, self._actors = ray, [remote.remote(*make.args) for _ in range(collectors)]
        self._pending: dict[int, Any] = {}

    def request(self, worker: int, *arguments: Any) -> None:
        self._pending[worker] = self._actors[worker].play.remote(*arguments)

    def reply(self, worker: int) -> Any:
        for seconds in count(1):
            abandon_if_overdue()
            if self._ray.wait([self._pending[worker]], timeout=1)[0]:
                break
            if seconds % SECONDS_TO_WAIT == 0:
                print("Waiting for a collector. `ray status` shows whether it lacks a core.", flush=True)
        try:
            return self._ray.get(self._pending[worker])
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), HerlError):
                raise cause from None
            raise RunError(f"A collector failed: {error}") from error

    def close(self) -> None:
        for actor in self._actors:
            self._ray.kill(actor)
