"""Which GPU a sweep's job gets. Ray and the jobs' processes are stand-ins."""

import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch

from herl.cli.sweep import jobs
from herl.cli.sweep.jobs import Job
from herl.config.compose import Composer

GPUS = "CUDA_VISIBLE_DEVICES"
LARGE = "agent.hidden=[2048,2048]"


@pytest.fixture
def make_job(toy, tmp_path):
    def make(*overrides):
        with Composer() as composer:
            return Job(tmp_path / "job", composer.compose([*toy, *overrides]))

    return make


def run_on_ray(job, gpus, monkeypatch):
    """The GPUs that the task which trained had reserved, and those that it saw."""
    trained = []

    def remote(num_gpus, **_):
        def start(function, arguments):
            monkeypatch.setenv(GPUS, "3" if num_gpus else "0,1,2,3")
            monkeypatch.setattr(Job, "run", lambda _: trained.append((num_gpus, os.environ[GPUS])))
            return function(*arguments)

        return lambda function: SimpleNamespace(remote=lambda *arguments: start(function, arguments))

    ray = MagicMock(remote=remote, cluster_resources=lambda: {"GPU": gpus}, get=lambda result: result)
    monkeypatch.setitem(sys.modules, "ray", ray)
    assert jobs.RayJob(job).poll() == ""
    return trained


@pytest.mark.parametrize(
    ("overrides", "gpus", "wanted"),
    [
        (["device=cuda"], 4, (1, "3")),
        (["device=cuda"], 0, (0, "")),
        ([LARGE], 4, (0, "")),
        ([LARGE, "device=cpu"], 4, (0, "")),
        ([], 4, (0, "")),
    ],
)
def test_a_job_on_ray_sees_only_a_gpu_that_it_has_reserved(make_job, overrides, gpus, wanted, monkeypatch):
    assert run_on_ray(make_job(*overrides), gpus, monkeypatch) == [wanted]


@pytest.mark.parametrize(("visible", "wanted"), [(None, "0110"), ("5,7", "5775")])
def test_a_local_job_gets_the_gpu_with_the_fewest_jobs(make_job, visible, wanted, monkeypatch):
    context = MagicMock(Pipe=lambda: (MagicMock(poll=lambda: False), MagicMock()))
    context.Process.return_value.exitcode = 0
    monkeypatch.setattr(jobs.multiprocessing, "get_context", lambda _: context)
    monkeypatch.setattr(jobs.LocalJob, "_gpus", {})
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv(GPUS, visible) if visible else monkeypatch.delenv(GPUS, raising=False)
    job = make_job("device=cuda")
    _, second = (jobs.LocalJob(job, logged=False) for _ in range(2))
    assert second.poll() == ""
    for _ in range(2):
        jobs.LocalJob(job, logged=False)
    assert "".join(call.kwargs["args"][-1][GPUS] for call in context.Process.call_args_list) == wanted
