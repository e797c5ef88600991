"""A process that builds one object, a host of environments, and calls its methods on request.

A worker is a fresh interpreter. Unlike a child of `multiprocessing`, it does not import the user's main
module, and with it torch. Requests and replies are pickles on its standard input and output.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gymnasium.vector.utils import CloudpickleWrapper

from herl.core import HerlError, RunError, abandon_if_overdue, user_code, waiting_for

SECONDS_TO_CLOSE = 3


class Worker:
    """The parent's end of the process. `id` names the environment in messages."""

    def __init__(self, id: str, make_host: Callable[[], Any]) -> None:
        self._id, self._deadline = id, math.inf
        with user_code(f"Sending {id} to a worker process"):
            # Unlike plain pickle, this carries classes and hooks that the user's main script defines.
            pickled = pickle.dumps(CloudpickleWrapper(make_host))
        single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **single_threaded, "PYTHONPATH": os.pathsep.join(sys.path)},
            # Out of the terminal's process group, so that Ctrl-C cannot hit it even while it starts.
            start_new_session=True,
        )
        self.request("start", pickled)

    def request(self, method: str, argument: Any) -> None:
        # A worker that has died is reported by `reply`.
        with suppress(OSError):
            pickle.dump((method, argument), self._process.stdin)
            self._process.stdin.flush()

    def reply(self) -> Any:
        abandon_if_overdue()
        try:
            with waiting_for(f"a worker process of {self._id}"):
                reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.close()
            raise RunError(
                f"A worker process of {self._id} died with status {self._process.returncode}. "
                "It crashed or ran out of memory. To debug the environment, run it with no workers."
            ) from None
        if isinstance(reply, HerlError):
            raise reply
        return reply

    def hang_up(self) -> None:
        """Tell the worker to end, without waiting for it."""
        self._deadline = min(self._deadline, time.monotonic() + SECONDS_TO_CLOSE)
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self._process.wait(self._deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve(parent: int) -> None:
    """Answer requests until the parent hangs up or dies."""
    # The parent decides when to stop, so that it can first finish its step and save.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the environment prints must not end up among the replies.
    os.dup2(2, 1)
    host = None
    with suppress(EOFError, OSError), replies:
        while True:
            method, argument = pickle.load(requests)
            try:
                with user_code("A worker process"):
                    if method == "start":
                        host = pickle.loads(argument)()
                        continue
                    reply = getattr(host, method)(argument)
            except HerlError as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
    if host:
        host.close()


def _exit_with(parent: int) -> None:
    """End this process once it is orphaned, even if an environment is stuck in a step."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
