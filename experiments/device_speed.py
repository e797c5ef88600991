"""What an update costs on a GPU and on one CPU thread, for several sizes. `device=auto` rests on this.

python experiments/device_speed.py
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import statistics
from contextlib import ExitStack
from time import perf_counter

import torch
from study import write_result

from herl.assembly import assemble
from herl.config.compose import Composer
from herl.stopwatch import Stopwatch

SIZES = ((64, 256), (128, 256), (128, 512), (256, 256), (256, 1280), (512, 4096))
"""The width of three hidden layers, and the batch."""
DEVICES, ROUNDS, STEPS = ("cpu", "cuda"), 7, 128


def microseconds(composer: Composer, width: int, batch: int) -> dict:
    """For an update with its sampling. The devices take turns, so that a slow moment hits both."""
    size = [f"agent.hidden=[{width},{width},{width}]", f"learning.batch_size={batch}"]
    learners, times = {}, {device: [] for device in DEVICES}
    with ExitStack() as cleanup:
        for device in DEVICES:
            overrides = ["env=fetch_push", "cores=1", "learning.warmup_steps=0", f"device={device}", *size]
            parts = assemble(composer.compose(overrides), Stopwatch(perf_counter()), cleanup)
            for _ in range(50):
                parts.collector.begin_step()
                parts.collector.finish_step()
            learners[device] = parts.learner
        for _ in range(ROUNDS):
            for device, learner in learners.items():
                begun, updates = perf_counter(), learner.agent.updates
                learner.learn(0, STEPS)
                torch.cuda.synchronize()
                times[device].append(1e6 * (perf_counter() - begun) / (learner.agent.updates - updates))
    cpu, cuda = (statistics.median(times[device]) for device in DEVICES)
    return {"cpu": round(cpu), "cuda": round(cuda), "ratio": round(cpu / cuda, 2)}


if __name__ == "__main__":
    with Composer() as composer:
        result = {
            f"3 x {width}, batch {batch}": microseconds(composer, width, batch) for width, batch in SIZES
        }
    write_result("device_speed", {"microseconds_per_update": result, "gpu": torch.cuda.get_device_name()})
    print(*result.items(), sep="\n")
