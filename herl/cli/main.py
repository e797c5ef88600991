"""Dispatch to a command, and turn a user's mistake into a short message."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from herl.errors import HerlError, suggest

COMMANDS = {
    "train": "train a policy, or resume or sweep runs",
    "eval": "score or watch a trained policy",
    "robustness": "score policies under delay, noise and other physics",
    "plot": "draw learning curves, and print a table of results",
    "export": "write a policy as ONNX",
    "check": "find out whether an environment is fit for hindsight replay",
    "record": "save a policy's episodes as demonstrations",
    "completion": "print the script for tab completion",
}
USAGE = """\
usage: herl COMMAND ...

Goal-conditioned reinforcement learning with hindsight replay.

{commands}

examples:
  herl train env=fetch_push
  herl eval runs/x --video push.gif
  herl plot runs/a runs/b -o curves.png

`herl COMMAND --help` says more."""


def make_parser(command: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"herl.cli.{command}")
    style = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(f"herl {command}", description=module.__doc__, formatter_class=style)
    module.add_arguments(parser)
    parser.set_defaults(run_command=module.run)
    if command in ("train", "eval", "robustness", "export", "record"):
        parser.add_argument("--trust", action="store_true", help="let a foreign run import code and connect")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE.format(commands="\n".join(f"  {name:<12}{job}" for name, job in COMMANDS.items())))
        return 0
    if command not in COMMANDS:
        print(f"herl: there is no command '{command}'. {suggest(command, COMMANDS)}", file=sys.stderr)
        return 2

    # NumPy's matrices are small here, and its idle threads would spin on cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching torch's many objects for garbage would delay both the start and the exit by half a second.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    from herl.core import user_path  # Only now, since these import NumPy.
    from herl.core.stopping import exiting_on_signals

    parser = make_parser(command)
    try:
        with exiting_on_signals(), ExitStack() as stack:
            arguments = parser.parse_intermixed_args(rest)
            # An environment may change the current folder before these are written.
            for name in ("output", "video", "report"):
                if path := getattr(arguments, name, None):
                    setattr(arguments, name, user_path(path).absolute())
            if getattr(arguments, "trust", False):
                from herl.config.consent import trusting

                stack.enter_context(trusting(True))
            return int(arguments.run_command(arguments))
    except (HerlError, OSError) as error:
        print(f"herl {command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
