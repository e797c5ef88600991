"""An environment that exits, crashes, hangs or sends signals at a chosen point of a run."""

import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import get_args

from herl.core.seeds import BAND, Purpose
from tests.toy_envs import Plane

OVERRIDES = ("env.id=tests.troubled_envs:Troubled", "task.max_episode_steps=20")


class Troubled(Plane):
    """Does each of `events` in its step `after` of a `phase`, unless the file `once` shows that it has.

    An event is "exit", "hang", "block", "slow", or the name of a signal for the process `pid` or its own.
    """

    def __init__(self, events=(), phase="training", after=60, pid=None, once=None):
        super().__init__()
        self.events, self.phase, self.left, self.pid, self.once = events, phase, after, pid, once
        self.is_in_phase = False

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.is_in_phase = get_args(Purpose)[seed // BAND] == self.phase
        return super().reset(seed=seed)

    def step(self, action):
        self.left -= self.is_in_phase
        if self.left == 0 and not (self.once and Path(self.once).exists()):
            for event in self.events:
                if self.once:
                    Path(self.once).touch()
                if event == "exit":
                    sys.exit(0)
                elif event == "hang":
                    time.sleep(60)
                elif event == "block":
                    # Like native code, which Python cannot interrupt to run a handler.
                    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
                    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
                    time.sleep(60)
                elif event == "slow":
                    time.sleep(0.7)
                else:
                    os.kill(self.pid or os.getpid(), signal.Signals[event])
        return super().step(action)
