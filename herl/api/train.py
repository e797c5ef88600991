"""One run, from the arguments of `herl.train` to its result."""

import re
import shlex
import signal
import sys
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch

from herl.agents import BaseAgent, Policy
from herl.agents.policy.file import POLICY_FILE
from herl.api.arguments import check_callbacks, with_absolute_paths
from herl.api.build import Parts, assemble, make_trainer
from herl.api.idle_keys import refuse_idle_keys
from herl.config import Config
from herl.config.consent import record_consent
from herl.config.groups import as_overrides
from herl.core import Abandoned, HerlError, InputError, RunError, StopRequest, machine, require, require_extra
from herl.envs import NO_ENV
from herl.runs import folder as files
from herl.runs.folder import RunFolder, claim_fresh_path, read_record, require_no_run, update_record
from herl.training.callbacks import Callback, Run, Status
from herl.training.checkpoints import restore
from herl.training.logging.reports import describe_success
from herl.training.logging.tensorboard import Board
from herl.training.logging.trackers import TRACKERS, Tracker
from herl.training.trainer import Trainer

OBJECTS_OF_RUN: WeakKeyDictionary[Policy, Mapping[str, Any]] = WeakKeyDictionary()
"""The classes and functions that a result's policy was trained with, which a name may not find again."""


@dataclass(frozen=True)
class Result:
    """What `herl.train` returns."""

    policy: Policy = field(repr=False)
    """The latest policy, as in the run's `policy.pt`."""
    run_dir: Path
    success_rate: float
    """Of the last evaluation. NaN if the environment reports no success, or the run was interrupted."""
    env_steps: int
    status: Status
    updates: int

    def __fspath__(self) -> str:
        """A result serves wherever the path of its run does."""
        return str(self.run_dir)


class StoppedAtStartError(RunError):
    """A signal came before training began, and the caller's handler did not end the program."""


def train(
    config: Config,
    started: float,
    callbacks: Sequence[Callback] = (),
    typed: Collection[str] = (),
    here: Path | None = None,
) -> Result:
    """Train one run. Ctrl-C, SIGTERM or SIGHUP saves it, and then reaches the caller's own handler.

    Args:
        started: When the run began, by `perf_counter`.
        typed: The keys to refuse if they can have no effect in this run.
        here: The folder that relative paths start from, whatever calls `os.chdir` later.
    """
    here = here or Path.cwd()
    config = with_absolute_paths(config, here)
    sys.path += [str(here / each) for each in sys.path if str(here / each) not in sys.path]
    check_callbacks(callbacks)
    trackers, stop = [kind for kind in TRACKERS if getattr(config.tracking, kind.name)], StopRequest()
    for kind in trackers:
        require_extra(kind.name, f"tracking.{kind.name}", kind.name)
    with plain_torch(), _explaining_failures(stop), stop, ExitStack() as cleanup:
        parts, folder = _open(config, started, cleanup, typed, here)
        config = parts.plan.config
        run = Run(parts.clock, parts.learner.agent, parts.evaluator.policy, folder.path)
        record = read_record(folder.path) if config.resume else {}
        was_solved = record.get("status") == "solved" and record.get("env_steps") == run.env_steps
        if was_solved and run.steps >= parts.plan.budget:
            run.status = "solved"
        _start_trackers(trackers, record.setdefault("tracker_ids", {}), config, run, cleanup)
        board = Board(folder.path, run.steps)
        cleanup.callback(board.writer.close)
        run.loggers.append(board.add_scalars)
        _record_start(parts, folder, board, record)
        print(f"Training on {config.dataset or config.env.id} in {folder.path}", flush=True)
        trainer = make_trainer(parts, run, folder, board, callbacks, cleanup)
        stop.last_resort = partial(_give_up, trainer, run)
        try:
            trainer.train(run, stop)
        except BaseException as error:
            _record_failure(folder.path, error)
            raise
        finally:
            stop.last_resort = None
        _record_end(run)
    result = _conclude(run)
    OBJECTS_OF_RUN[result.policy] = {name: each for name, each in config.objects.items() if callable(each)}
    if stop.signal:
        signal.raise_signal(stop.signal)
    return result


@contextmanager
def plain_torch() -> Iterator[None]:
    """Compute with gradients and in float32. Afterwards, the caller has their modes and threads again."""
    if torch.get_default_device().type != "cpu":
        raise InputError("Leave torch's default device the CPU, and set device=.")
    dtype, threads = torch.get_default_dtype(), torch.get_num_threads()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_num_threads(threads)


@contextmanager
def _explaining_failures(stop: StopRequest) -> Iterator[None]:
    try:
        yield
    except Abandoned:
        signal.raise_signal(stop.signal or signal.SIGTERM)
        raise StoppedAtStartError("A signal stopped the run before it had begun to train.") from None
    except Exception as error:
        # torch and MuJoCo raise errors of other types.
        is_allocation = re.search(r"(n't|not) allocate memory|out of memory|bad_alloc", str(error))
        if isinstance(error, HerlError) or not (isinstance(error, MemoryError) or is_allocation):
            raise
        advice = "Lower replay.capacity, learning.batch_size, agent.hidden or env.num_envs."
        raise RunError(f"The run is out of memory. {advice}") from error


def _give_up(trainer: Trainer, run: Run) -> None:
    """Save, from another thread, a run whose main thread is stuck in an environment."""
    if not trainer.is_ending:
        trainer.give_up(run)
        _record_end(run)
        _conclude(run)


def _open(
    config: Config, started: float, cleanup: ExitStack, typed: Collection[str], here: Path
) -> tuple[Parts, RunFolder]:
    """Build the parts and lock the folder. A mistake shows before a new run has one, and leaves nothing."""
    if config.resume:
        folder = cleanup.enter_context(RunFolder(Path(config.resume)))
        files.require_resumable(folder.path)
        if config.env.id not in config.objects and read_record(folder.path).get("live_instance"):
            advice = "Resume it from Python: herl.train(env=..., resume=...)."
            raise InputError(f"This run was given a live instance, which herl cannot build again. {advice}")
    elif config.run_dir:
        require_no_run(Path(config.run_dir))
    parts = assemble(config, cleanup, started)
    refuse_idle_keys(parts.plan, parts.learner.agent, typed)
    if config.resume:
        clock, stride = parts.clock, parts.collector.stride if parts.collector else 1
        restore(folder, parts.saved, parts.plan.task, parts.evaluator.policy, clock)
        advice = f"This run has {clock.steps:,} {clock.unit}s already. Give a total_{clock.unit}s above that."
        require(clock.steps < parts.plan.budget + stride, advice)
    else:
        subject = "offline" if config.env.id == NO_ENV else config.env.id
        folder = cleanup.enter_context(RunFolder(Path(config.run_dir or claim_fresh_path(subject, here))))
        require_no_run(folder.path)
    return parts, folder


def _start_trackers(
    kinds: Sequence[type[Tracker]], ids: dict[str, str], config: Config, run: Run, cleanup: ExitStack
) -> None:
    """Add them to the run's loggers, and their runs to `ids`, by which resuming continues those."""
    for kind in kinds:
        settings = as_overrides(config.to_dict() | {"run_dir": str(run.run_dir), "resume": None})
        tracker = kind(getattr(config.tracking, kind.name), ids.get(kind.name), run, settings)
        cleanup.callback(tracker.close)
        run.loggers.append(tracker.log)
        ids[kind.name] = tracker.run_id


def _record_start(parts: Parts, folder: RunFolder, board: Board, record: dict[str, Any]) -> None:
    """Write `config.yaml` and `run.json`. A resumed run keeps the `record` of what was chosen for it."""
    config, chosen = parts.plan.config, parts.plan.chosen
    if not config.resume:
        record |= {"chosen": list(chosen.settings), "recipe": chosen.reason, "live_instance": config.is_live}
    else:
        record["chosen"] = [key for key in record.get("chosen", ()) if key not in config.typed]
    text = "".join(f"# {line}\n" for line in str(record.get("recipe", "")).splitlines())
    text += replace(config, run_dir=str(folder.path), resume=None).to_yaml()
    run_id = str(record.get("run_id") or uuid.uuid4().hex)
    record_consent(config.to_dict(), folder.path, run_id)
    # With this id, the user's consent also covers a copy of the policy's file.
    parts.evaluator.policy.environment = (parts.evaluator.policy.environment or {}) | {"run_id": run_id}
    env_id, device = None if config.env.id == NO_ENV else config.env.id, parts.plan.device
    record |= {"run_id": run_id, "env_id": env_id, "status": "running", "error": None}
    record |= {"versions": machine.versions(), "hardware": machine.hardware() | {"device": device}}
    folder.begin(text, record)
    board.add_config(text, as_overrides(config.to_dict()), parts.clock.steps)


def _record_end(run: Run) -> None:
    ending: dict[str, Any] = {"status": run.status, "env_steps": run.env_steps, "updates": run.updates}
    if isinstance(run.agent, BaseAgent):
        ending["why_not_compiled"] = run.agent.why_not_compiled
    update_record(run.run_dir, **ending, wall_seconds=run.seconds)


def _record_failure(path: Path, error: BaseException) -> None:
    """Note the failure in `run.json`, and say how to go on."""
    status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
    with suppress(OSError):  # The disk may be full.
        update_record(path, status=status, error=str(error))
    if (path / files.CHECKPOINT_FILE).exists():
        print(f"The last checkpoint is kept: {_resume_command(path)}", file=sys.stderr)


def _resume_command(path: Path) -> str:
    return f"herl train resume={shlex.quote(str(path))}"


def _conclude(run: Run) -> Result:
    print(f"\n{run.status.capitalize()} after {run.steps:,} {run.clock.unit}s and {run.seconds:.1f} s.")
    success = float("nan")
    if run.status == "interrupted":
        print(f"The run is saved. Continue with: {_resume_command(run.run_dir)}")
    elif run.policy.spec.id != NO_ENV:
        last = run.progress[-1]
        success = last["eval_success"]
        played = f"{last['eval_episodes']:.0f} episodes of {run.policy.spec.id}"
        print(f"Success {describe_success(success)} and return {last['eval_return']:.2f} on {played}.")
    print(f"The results are in {run.run_dir}.", flush=True)
    run.policy.network.cpu()
    run.policy.reset()
    run.policy.file = run.run_dir.absolute() / POLICY_FILE
    return Result(run.policy, run.run_dir, success, run.env_steps, run.status, run.updates)
