import gc
import os
import signal

import pytest

from herl.cli.main import main
from herl.config.compose import Composer

# Test modules import onnxruntime themselves, and it would report that to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

TOY = (
    "env=custom",
    "env.id=tests.toy_envs:PointReach-v0",
    "recipe=plain",
    "env.num_envs=4",
    "cores=1",
    "agent.hidden=[16,16]",
    "learning.batch_size=32",
    "learning.warmup_steps=100",
    "learning.updates_per_step=0.1",
    "evaluation.every=200",
    "evaluation.episodes=2",
    "evaluation.final_episodes=4",
    "total_steps=400",
)


def pytest_configure():
    # The tests' processes already fill the cores, and idle threads of these libraries would spin on them.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_finish():
    # Otherwise each search for garbage visits all that torch and the other imports have made.
    gc.freeze()
    gc.set_threshold(20_000)
    # A shell's background job ignores the first, and `nohup` the second, but tests send both.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True, scope="session")
def keep_receipts_out_of_the_real_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True, scope="session")
def merge_the_stock_files_once():
    """Hydra's merge is a quarter of a toy run, and hundreds of tests choose the same options."""
    merge, known = Composer._merge_files, {}

    def remembering(composer, choices):
        if not composer._is_stock or any("hydra" in each for each in choices):
            return merge(composer, choices)
        if (key := tuple(choices)) not in known:
            known[key] = merge(composer, choices)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Composer, "_merge_files", remembering)
        yield


@pytest.fixture
def toy():
    """Overrides for a run that takes a moment and learns next to nothing."""
    return TOY


@pytest.fixture
def train(tmp_path):
    """`train("seed=1", name="a")` runs `herl train` in this process and returns its folder."""

    def run(*overrides, name="run"):
        assert main(["train", f"run_dir={tmp_path / name}", *overrides]) == 0
        return tmp_path / name

    return run
