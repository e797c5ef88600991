"""Start a Ray cluster of two nodes on this machine, and check herl on it.

    python experiments/two_nodes.py

It runs a sweep, then one run with remote collectors twice: left alone, and with first a collector and then a
whole node killed. Last it measures what a round costs. It needs `pip install ".[ray]" psutil`.
"""

import os
import secrets

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "RAY_USAGE_STATS_ENABLED": "0", "PYTHONUNBUFFERED": "1"}
os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
# With these, Ray sends no report and keeps to the loopback address.
os.environ |= {"RAY_USAGE_STATS_REPORT_URL": "nowhere", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import psutil
import torch
from study import HERL, write_result

from herl.agents.state import to_arrays
from herl.api.arguments import compose_call
from herl.api.build import assemble
from herl.api.plan import make_plan
from herl.extensions.ray import make_worker
from herl.extensions.ray.rounds import Round
from herl.extensions.ray.workers import RayWorkers
from herl.runs.folder import PROGRESS_FILE, read_record
from herl.runs.progress import read_progress

PORT = 6391
ADDRESS = f"ray.address=127.0.0.1:{PORT}"
RUN = ("env=hand_reach", "seed=301", "ray.collectors=2", "env.num_envs=8", ADDRESS)
RUN += (
    "stop_at_success=0.5",
    "evaluation.every=8000",
    "evaluation.episodes=8",
    "evaluation.final_episodes=40",
)
BLOCK = (
    *("env=hand_block", "cores=1", "env.num_envs=16", "env.action_repeat=1", "agent.hidden=[128,128,128]"),
    *("replay.n_step=2", "learning.batch_size=512", "learning.updates_per_step=0.04"),
    "learning.warmup_steps=0",
)
COSTED = {"reduced physics": "env.reduced_physics=true", "stock physics": "env.reduced_physics=false"}
ROUNDS = 3


class Node:
    """`ray start` with two cores' worth of slots."""

    def __init__(self, *flags: str) -> None:
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=2", *flags]
        command += ["--node-ip-address=127.0.0.1", "--object-store-memory=300000000"]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        said = ""
        while "Ray runtime started" not in said:
            said += self.process.stdout.readline() or sys.exit(f"{said}A Ray node did not start.")

    def collectors(self) -> list[psutil.Process]:
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "".join(child.cmdline()).startswith("ray::RemoteWorker"):
                    found.append(child)
        return found

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def sweep(folder: Path) -> dict:
    subprocess.run([*HERL, "train", "-m", "--ray", "seed=1,2", ADDRESS, f"run_dir={folder}"], check=True)
    return {"statuses": [read_record(folder / str(job))["status"] for job in range(2)]}


def lose_collectors(scratch: Path, head: Node, other: Node) -> dict:
    calm, troubled = scratch / "calm", scratch / "troubled"
    subprocess.run([*HERL, "train", *RUN, f"run_dir={calm}"], check=True)
    process = subprocess.Popen([*HERL, "train", *RUN, f"run_dir={troubled}"])

    def after_evaluation(number: int) -> None:
        while not (troubled / PROGRESS_FILE).exists() or len(read_progress(troubled)) < number:
            if process.poll() is not None:
                sys.exit("The run ended before it had lost anything.")
            time.sleep(0.1)
        time.sleep(1)

    after_evaluation(1)
    (other.collectors() + head.collectors())[-1].kill()
    after_evaluation(2)
    lost_with_node = len(other.collectors())
    other.kill()
    if process.wait():
        sys.exit("The run did not survive.")
    policies = [torch.load(each / "policy.pt", weights_only=True)["weights"] for each in (calm, troubled)]
    last = read_progress(troubled)[-1]
    return {
        "collectors_lost_with_the_node": lost_with_node,
        "env_steps": last["env_steps"],
        "success": last["eval_success"],
        "same_policy": all(torch.equal(policies[1][name], value) for name, value in policies[0].items()),
    }


def seconds(work) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(ROUNDS + 1):
        begun = time.perf_counter()
        work()
        times.append(time.perf_counter() - begun)
    return statistics.median(times[1:])


class Replayer:
    """A rollout worker without physics, so that a round costs only its messages."""

    def __init__(self, rollout) -> None:
        self.rollout = rollout

    def play(self, request, seed):
        return self.rollout


def costs(physics: str) -> dict:
    """A round's parts are timed one by one, so this builds them itself and does not call `herl.train`."""
    config = compose_call(None, [*BLOCK, physics], {}, None)
    with ExitStack() as cleanup:
        parts, worker = assemble(config, cleanup), make_worker(make_plan, config)
        request = Round(to_arrays(parts.learner.agent.state_dict()), 1, {})
        rollout = worker.play(request, 0)
        steps = sum(len(each.action) for each in rollout.episodes)
        remote = cleanup.enter_context(RayWorkers(lambda: Replayer(rollout), 1, ADDRESS.partition("=")[2]))
        env_steps = count(steps, steps)

        def exchange() -> None:
            remote.send(request, [0])
            remote.receive()

        def learn() -> None:
            parts.learner.begin_step(next(env_steps), stride=0)
            parts.learner.finish_step()

        jobs = {
            "playing": lambda: worker.play(request, 0),
            "messages": exchange,
            "storing": lambda: parts.buffer.add_episodes(rollout.episodes),
            "learning": learn,
        }
        return {
            "steps_in_a_round": steps,
            "kibibytes_out_and_back": [len(pickle.dumps(each)) // 1024 for each in (request, rollout)],
            "microseconds_a_step": {
                name: round(1e6 * seconds(work) / steps, 1) for name, work in jobs.items()
            },
        }


def main(scratch: Path, cleanup: ExitStack) -> bool:
    # Without this file in its home, Ray asks the metadata addresses of three clouds where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ["HOME"] = str(scratch)
    head = Node("--head", f"--port={PORT}", "--include-dashboard=false", f"--temp-dir={scratch / 'ray'}")
    cleanup.callback(head.kill)
    other = Node(f"--address=127.0.0.1:{PORT}")
    cleanup.callback(other.kill)
    result = {"sweep": sweep(scratch / "sweep"), "losses": lose_collectors(scratch, head, other)}
    result["costs"] = {name: costs(physics) for name, physics in COSTED.items()}
    sys.modules["ray"].shutdown()
    write_result("two_nodes", result, "ray")
    print(result)
    losses = result["losses"]
    survived = losses["same_policy"] and losses["collectors_lost_with_the_node"] and losses["success"] >= 0.5
    return bool(survived) and set(result["sweep"]["statuses"]) == {"solved"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path, ExitStack() as stack:
        sys.exit(0 if main(Path(path), stack) else 1)
