"""Several runs at a time, each in a process of its own."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from herl.checkpoints import StopRequest
from herl.errors import RunError

LOG_FILE = "output.log"


def train_in_parallel(commands: Mapping[Path, Sequence[str]], at_once: int) -> None:
    """Run `herl train` with each folder's arguments. A failure stops no other run, and a signal stops all."""
    waiting, failures = list(commands), []
    running: dict[Path, subprocess.Popen] = {}
    asked: set[Path] = set()
    with StopRequest() as stop:
        while running or (waiting and not stop.signal):
            if waiting and len(running) < at_once and not stop.signal:
                folder = waiting.pop(0)
                running[folder] = _start(folder, commands[folder])
            time.sleep(0.1)
            for folder, process in list(running.items()):
                if process.poll() is not None:
                    del running[folder]
                    outcome = "stopped" if stop.signal else "failed" if process.returncode else "ended"
                    print(f"{folder} {outcome}", flush=True)
                    failures += [folder / LOG_FILE] * (outcome == "failed")
                elif stop.signal and folder not in asked:
                    asked.add(folder)
                    process.terminate()
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    if failures:
        ends = [f"{log}: {''.join(log.read_text(errors='replace').splitlines()[-1:])}" for log in failures]
        raise RunError("\n".join(["Some runs failed. Their logs end with:", *ends]))


def _start(folder: Path, arguments: Sequence[str]) -> subprocess.Popen:
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{folder} began, and writes to {LOG_FILE} there", flush=True)
    with (folder / LOG_FILE).open("ab") as log:
        command = [sys.executable, "-u", "-m", "herl", "train", *arguments]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
