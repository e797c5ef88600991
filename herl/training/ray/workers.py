"""Ray actors that play rounds."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from herl.errors import HerlError, RunError, require
from herl.training.ray.collector import Haul, Order, RoundPlayer
from herl.training.ray.connection import RETRIES, connect

SECONDS_TO_WAIT = 30


class RayPlayers:
    """Players on a cluster, one core each. Ray replaces a lost one and repeats the round that it owed.

    Args:
        collectors: How many there are, each with `env.num_envs` environments. 0: collect in this process.
        address: The cluster's HOST:PORT. `auto` is the one that `ray start` joined this machine to.
    """

    def __init__(
        self, make_player: Callable[[], RoundPlayer], collectors: int = 0, address: str = "auto"
    ) -> None:
        require(collectors >= 0, "ray.collectors must be 0 or more.")
        connect(address, collectors)
        import ray

        # Ray spends task retries while it has yet to notice that a node is gone, so restarts set the limit.
        options = {"max_restarts": RETRIES, "max_task_retries": -1, "scheduling_strategy": "SPREAD"}
        remote = ray.remote(num_cpus=1, **options)(RemotePlayer)
        self._ray, self._actors = ray, [remote.remote(make_player) for _ in range(collectors)]
        self._pending: list[Any] = []

    def __len__(self) -> int:
        return len(self._actors)

    def send(self, order: Order, seeds: Sequence[int]) -> None:
        # Stored once, so the weights travel once to each node.
        shared = self._ray.put(order)
        self._pending = [
            actor.play.remote(shared, seed) for actor, seed in zip(self._actors, seeds, strict=True)
        ]

    def receive(self) -> list[Haul] | None:
        if late := self._ray.wait(self._pending, num_returns=len(self), timeout=SECONDS_TO_WAIT)[1]:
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


class RemotePlayer:
    """Builds its player at the first round, so that a mistake reaches the user as that round's error."""

    def __init__(self, make_player: Callable[[], RoundPlayer]) -> None:
        self._make_player = make_player
        self._player: RoundPlayer | None = None

    def play(self, order: Order, seed: int) -> Haul:
        self._player = self._player or self._make_player()
        return self._player.play(order, seed)
