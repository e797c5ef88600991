"""One run from its config to its closing summary."""

import errno
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from herl.api.build import assemble
from herl.config.compose import to_yaml
from herl.config.naming import as_overrides
from herl.config.settings import Config
from herl.core import machine
from herl.errors import RunError, require
from herl.runs.folder import CHECKPOINT_FILE, RunFolder, claim_fresh_path, read_record, require_no_run
from herl.runs.progress import read_progress
from herl.training.clock import Stopwatch
from herl.training.logging.console import describe_success
from herl.training.signals import StopRequest
from herl.training.trainer import Status


def train(config: Config, started: float) -> float:
    """Train, and return the last evaluation's success rate. `started` is when the user's wait began."""
    resuming = config["resume"] is not None
    path = Path(config["run_dir"]).expanduser() if config["run_dir"] else None
    with ExitStack() as cleanup:
        stop = cleanup.enter_context(StopRequest())
        if path and resuming:
            folder = cleanup.enter_context(RunFolder(path))
            _warn_of_changed_versions(path)
        elif path:
            require_no_run(path)
        # A mistake shows before a new run has a folder, so it leaves nothing behind.
        parts = assemble(config, Stopwatch(started), cleanup)
        if not resuming:
            path = path or claim_fresh_path(config["env"]["id"].replace("/", ":").rpartition(":")[2])
            folder = cleanup.enter_context(RunFolder(path))
            require_no_run(path)
        trainer = parts.trainer(folder, cleanup)
        steps, budget = parts.collector.steps, config["total_steps"]
        require(
            steps < budget + parts.collector.stride and (steps < budget or _was_scored(folder.path, steps)),
            f"This run has {steps:,} steps already. Give a total_steps above that.",
        )
        text = to_yaml(config | {"run_dir": str(folder.path), "resume": None})
        folder.write_config(text)
        folder.record(
            env_id=config["env"]["id"],
            status="running",
            error=None,
            versions=machine.versions(),
            hardware=machine.hardware() | {"device": parts.learner.agent.device},
        )
        trainer.reporter.show_config(text, as_overrides(config), steps)
        print(f"Training on {config['env']['id']} in {folder.path}", flush=True)
        try:
            status = trainer.run(stop)
        except BaseException as error:
            _record_failure(folder, error)
            raise
        folder.record(status=status, env_steps=parts.collector.steps, wall_seconds=trainer.stopwatch.seconds)
    success = _summarize(folder.path, status, config)
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    return success


def _was_scored(path: Path, steps: int) -> bool:
    return steps in [row["env_steps"] for row in read_progress(path)]


def _warn_of_changed_versions(path: Path) -> None:
    now = machine.versions()
    for name, then in read_record(path).get("versions", {}).items():
        if now.get(name) != then:
            print(
                f"Warning: this run was made with {name} {then}, but {now.get(name)} is installed.",
                file=sys.stderr,
            )


def _record_failure(folder: RunFolder, error: BaseException) -> None:
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    try:
        folder.record(
            status="interrupted" if isinstance(error, KeyboardInterrupt) else "failed", error=str(error)
        )
    except OSError:
        full = True
    if (folder.path / CHECKPOINT_FILE).exists():
        print(
            f"The last checkpoint is kept: herl train {shlex.quote(f'resume={folder.path}')}", file=sys.stderr
        )
    if full:
        raise RunError(f"The disk that holds {folder.path} is full. Free some space, then resume.") from error


def _summarize(path: Path, status: Status, config: Config) -> float:
    record, rows, quoted = read_record(path), read_progress(path), shlex.quote(str(path))
    headline = {"solved": "Solved", "finished": "Spent the budget", "interrupted": "Stopped and saved"}[
        status
    ]
    print(f"\n{headline} after {record['env_steps']:,} steps and {record['wall_seconds']:.1f} s.")
    if status == "interrupted":
        print(f"Continue with: herl train resume={quoted}")
        return float("nan")
    last = rows[-1]
    further = f"total_steps={2 * record['env_steps']}" + (
        " stop_at_success=null" if status == "solved" else ""
    )
    print(
        f"Success {describe_success(last['eval_success'])} and return {last['eval_return']:.2f} on "
        f"{last['eval_episodes']:.0f} episodes of the stock {config['env']['id']}.\n"
        f"The results are in {path}. Next:\n"
        f"  herl eval {quoted}\n"
        f"  tensorboard --logdir {quoted}\n"
        f"  herl train resume={quoted} {further}"
    )
    return last["eval_success"]
