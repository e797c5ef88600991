"""Joining a Ray cluster that is already up."""

import logging
import signal

from herl.core.imports import require_extra
from herl.errors import InputError, require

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
        except (ray.exceptions.AuthenticationError, RuntimeError) as error:
            raise InputError(f"Cannot join the Ray cluster at '{address}': {error}") from error
        except (ConnectionError, ValueError) as error:
            raise InputError(
                f"No Ray cluster answers at '{address}'. Start one with `ray start --head`, "
                "or give its HOST:PORT as ray.address."
            ) from error
        # Ray's own handler would exit without saving.
        signal.signal(signal.SIGTERM, on_termination)
    offered = int(ray.cluster_resources().get("CPU", 0))
    require(
        offered >= cores,
        f"This needs {cores} cores of the Ray cluster, which has {offered}. "
        "Add a node with `ray start --address=HOST:PORT`, or lower ray.collectors or cores.",
    )
