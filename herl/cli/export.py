"""Write a policy as ONNX, with normalization and action scaling inside, and check it in onnxruntime.

examples:
  herl export runs/x                  writes runs/x/policy.onnx
  herl export runs/x -o policy.onnx
"""

import argparse
from pathlib import Path

from herl.core import require, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="RUN", help="a run folder or a policy.pt")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: beside the policy")


def run(arguments: argparse.Namespace) -> int:
    path = user_path(arguments.path)
    file = arguments.output or (path / "policy" if path.is_dir() else path).with_suffix(".onnx")
    require(file.suffix == ".onnx", "The output's name must end in .onnx, as in -o policy.onnx.")
    from herl.agents.policy.onnx import export
    from herl.api.evaluate import open_policy

    print(export(open_policy(path), file))
    print(f"Wrote {file}.")
    return 0
