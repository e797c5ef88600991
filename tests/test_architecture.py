"""The architecture page tells the truth about the code."""

import ast
import re
import sys
from collections import Counter
from pathlib import Path

import herl

PACKAGE = Path(herl.__file__).parent
PAGE = (PACKAGE.parent / "docs/architecture.md").read_text()
BOOKKEEPING = {
    *("api/build.py", "core/stopping.py", "core/threads.py", "errors.py"),
    *("evaluation/evaluator.py", "evaluation/statistics.py", "training/logging/reports.py"),
    *("training/callbacks.py", "training/checkpoints.py", "training/clock.py"),
}
"""These run during a step too, to count, time or schedule. No transition goes on from them."""


def test_a_transition_passes_through_the_files_that_the_page_lists(tmp_path):
    called = set()

    def note(frame, event, _):
        if event == "call":
            called.add(frame.f_code.co_filename)

    class Profiles(herl.Callback):
        def on_step(self, run):
            sys.setprofile(note if 100 <= run.env_steps < 300 else None)

    few = ["cores=1", "env.num_envs=2", "learning.warmup_steps=0", "learning.batch_size=16"]
    few += ["total_steps=320", "evaluation.final_episodes=1", "agent.compiled=false"]
    herl.train("fetch_push", overrides=few, callbacks=[Profiles()], run_dir=tmp_path)
    files = {Path(each).relative_to(PACKAGE).as_posix() for each in called if PACKAGE in Path(each).parents}
    table = PAGE[PAGE.index("| It is |") : PAGE.index("## The folders")]
    listed = {name for row in table.splitlines() if row for name in re.findall("`(.*?)`", row.split("|")[2])}
    assert {each for each in files - BOOKKEEPING if not each.startswith("jit/")} == listed
    assert len(listed) == 20


def test_every_file_that_the_page_names_exists():
    paths = re.findall(r"`(?:herl/)?(\w+/[\w/]*(?:\.py)?)`", PAGE)
    paths.remove("train/return")  # A tag in TensorBoard.
    folders = (PACKAGE, PACKAGE.parent, PACKAGE / "agents", PACKAGE / "extensions")
    assert len(paths) > 40
    assert [each for each in paths if not any((folder / each).exists() for folder in folders)] == []


def test_no_two_classes_have_one_name():
    nodes = (node for file in PACKAGE.rglob("*.py") for node in ast.parse(file.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
