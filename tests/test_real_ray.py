"""Rollout workers and sweeps on a real Ray cluster of one node.

herl runs in processes of its own here, because Ray stays connected and sets signal handlers.
"""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from csv import DictReader
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

import herl
from tests.network import no_web_requests
from tests.toy_envs import PointReach

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")]

ROOT = Path(__file__).parents[1]
SECONDS_TO_WAIT = 300
ENVS_OF_A_WORKER = 4


@contextmanager
def running(arguments, variables, folder):
    """Runs Python, which writes to `output.txt` in `folder`. Nothing that it starts outlives the block."""
    with (folder / "output.txt").open("w") as output:
        process = psutil.Popen(
            [sys.executable, *arguments], env=variables, cwd=folder, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def output_in(folder):
    return (folder / "output.txt").read_text()


def wait_until(condition, process, folder):
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while not condition():
        assert process.poll() is None, output_in(folder)
        assert time.monotonic() < deadline, output_in(folder)
        time.sleep(0.1)


@pytest.fixture(scope="module")
def cluster():
    """Starts a head node with two cores, and yields the environment variables that lead to it."""
    # Ray's sockets lie in this folder, and pytest's own folders would make their paths too long.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as path, no_web_requests() as proxy:
        home = Path(path)
        # Without this file, Ray asks the metadata addresses of three clouds where it runs, also when
        # its usage statistics are off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        variables = {
            **os.environ,
            **proxy,
            "HOME": path,
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": path,
            "RAY_USAGE_STATS_ENABLED": "0",
            # `ray start` would still report that the statistics are off. This is no URL, so it cannot.
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
            # On Linux too, this makes Ray use the loopback address and not look for a public one.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        start = [
            *("-m", "ray.scripts.scripts", "start", "--head", "--block", f"--port={port}"),
            *("--num-cpus=2", "--num-gpus=0", "--object-store-memory=100000000", "--include-dashboard=false"),
            # With 0 the system picks the ports, so that each process of pytest can have a cluster.
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        with running(start, variables, home) as head:
            wait_until(lambda: "Ray runtime started" in output_in(home), head, home)
            yield variables


@pytest.fixture
def python(cluster, tmp_path):
    """`python("-m", "herl", ...)` runs on the cluster's machine in `tmp_path`, and returns its output."""

    def run(*arguments, status=0):
        with running(arguments, cluster, tmp_path) as process:
            assert process.wait(SECONDS_TO_WAIT) == status, output_in(tmp_path)
        return output_in(tmp_path)

    return run


def status_of(run):
    return json.loads((run / "run.json").read_text())["status"]


def curve_of(run):
    """The environment steps, the updates and the return at each evaluation."""
    rows = DictReader((run / "progress.csv").read_text().splitlines())
    return [(int(row["env_steps"]), int(row["updates"]), float(row["eval_return"])) for row in rows]


def actions_of(run):
    policy, env = herl.load_policy(run), PointReach()
    return np.array([policy(env.reset(seed=seed)[0]) for seed in range(5)])


def test_rollout_workers_collect_what_solves_a_task(python, toy, tmp_path):
    learning = "agent.hidden=[64,64]", "learning.batch_size=128", "learning.updates_per_step=0.5"
    budget = "total_steps=20000", "evaluation.every=1600", "evaluation.episodes=8", "stop_at_success=0.8"
    python("-m", "herl", "train", *toy, *learning, *budget, "ray.collectors=2", "run_dir=run")
    assert status_of(tmp_path / "run") == "solved"


def test_sigterm_saves_a_run_that_resumes_with_another_number_of_workers(cluster, python, toy, tmp_path):
    run = tmp_path / "run"
    endless = "total_steps=1e7", "stop_at_success=null"
    command = "-m", "herl", "train", *toy, *endless, "ray.collectors=2", "run_dir=run"
    with running(command, cluster, tmp_path) as process:
        wait_until((run / "policy.pt").exists, process, tmp_path)
        process.terminate()
        assert process.wait(SECONDS_TO_WAIT) == 128 + signal.SIGTERM, output_in(tmp_path)
    assert status_of(run) == "interrupted"

    before = curve_of(run)
    # An odd number of one worker's steps cannot be made of steps of two.
    budget = before[-1][0] + 201 * ENVS_OF_A_WORKER
    python("-m", "herl", "train", "resume=run", "ray.collectors=1", f"total_steps={budget}")
    after = curve_of(run)
    assert status_of(run) == "finished"
    assert after[: len(before)] == before
    assert after[-1][0] == budget
    assert after[-1][1] > before[-1][1]


LOSE_A_WORKER = """
import os, sys
from pathlib import Path

import herl
from tests.toy_envs import PointReach

LEARNER, FUSE = os.getpid(), Path("fuse").absolute()

class Fragile(PointReach):
    age = 0

    def step(self, action):
        self.age += 1
        if self.age == 30 and os.getpid() != LEARNER and FUSE.exists():
            FUSE.unlink(missing_ok=True)
            os._exit(1)
        return super().step(action)

settings = {"overrides": sys.argv[1:], "ray": {"collectors": 2}, "task": {"max_episode_steps": 20}}
herl.train(env=Fragile, run_dir="calm", **settings)
FUSE.touch()
herl.train(env=Fragile, run_dir="troubled", **settings)
"""


def test_a_worker_that_dies_in_mid_round_leaves_no_trace(python, toy, tmp_path):
    """The workers cannot import this environment's class, so it also has to travel to them."""
    python("-c", LOSE_A_WORKER, *(each for each in toy if not each.startswith(("env=", "env.id="))))
    calm, troubled = tmp_path / "calm", tmp_path / "troubled"
    assert not (tmp_path / "fuse").exists()
    assert curve_of(calm)[-1][1] > 0
    assert curve_of(troubled) == curve_of(calm)
    np.testing.assert_array_equal(actions_of(troubled), actions_of(calm))


def test_more_workers_than_the_cluster_has_cores_are_refused(python, toy):
    said = python("-m", "herl", "train", *toy, "ray.collectors=3", status=1)
    assert "ray start --address" in said
    assert "Traceback" not in said


def test_a_sweeps_job_trains_as_it_would_alone_and_a_failed_one_stops_no_other(python, train, toy, tmp_path):
    # The toy environment has no size -1, which shows only when a node builds it.
    said = python("-m", "herl", "train", "-m", "--ray", *toy, "env.kwargs.size=-1,3", "run_dir=all", status=1)
    failed, finished = tmp_path / "all/0", tmp_path / "all/1"
    assert "1 of the sweep's 2 runs" in said
    assert "size" in (failed / "output.log").read_text()
    assert status_of(finished) == "finished"
    np.testing.assert_array_equal(actions_of(finished), actions_of(train(*toy)))
