"""What an update costs with and without autograd, and what the selector adds to it.

python experiments/update_speed.py
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import statistics
from contextlib import ExitStack
from time import perf_counter

from study import write_result

from herl.api.build import assemble
from herl.config.compose import Composer
from herl.training.clock import Stopwatch

CASES = {
    "preset": [],
    "preset with selector=cher": ["selector=cher"],
    "preset with autograd": ["agent._target_=herl.agents.DDPG"],
}
ROUNDS, BLOCKS = 25, 8


def main(cleanup: ExitStack) -> None:
    learners, composer = {}, cleanup.enter_context(Composer())
    for name, overrides in CASES.items():
        config = composer.compose(["env=fetch_push", "cores=1", "learning.warmup_steps=0", *overrides])
        parts = assemble(config, Stopwatch(perf_counter()), cleanup)
        for _ in range(50):
            parts.collector.begin_step()
            parts.collector.finish_step()
        learners[name] = parts.learner
    times = {name: [] for name in CASES}
    # In turns, so that a slow moment of the machine hits every case.
    for _ in range(ROUNDS):
        for name, learner in learners.items():
            begun, updates = perf_counter(), learner.agent.updates
            for _ in range(BLOCKS):
                learner.learn(0, config["env"]["num_envs"])
            times[name].append(1e6 * (perf_counter() - begun) / (learner.agent.updates - updates))
    middle = {name: round(statistics.median(each)) for name, each in times.items()}
    ratios = {name: round(each / middle["preset"], 2) for name, each in middle.items()}
    write_result("update_speed", {"microseconds_per_update_with_sampling": middle, "ratios": ratios})
    print(middle, ratios)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
