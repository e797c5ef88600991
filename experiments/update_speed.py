"""What a compiled update costs: against the core's peak, against torch, and on a second core.

    python experiments/update_speed.py

Run it on an idle machine. It writes `results/update_speed.json`. The agents have the inputs of the Push
preset, and their times include turning a block into those inputs. `compiled=False` runs the same code
in torch.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ctypes
import statistics
from collections.abc import Callable
from itertools import pairwise
from time import perf_counter

import numpy as np
import torch
from study import write_result

from herl.agents import DDPG, SAC, TD3, TQC, ActorCritic, Inputs
from herl.core.threads import end_pool
from herl.core.types import Batch, State
from herl.jit.builder import Pointer, Variable, loop, processor
from herl.jit.machine_code import Kernel, addresses, host
from herl.jit.runner import aligned

OBSERVATION, GOAL, ACTION = 25, 3, 4
ROUNDS = 25
CHAINS, LINKS = 12, 100_000
"""The peak is measured on this many independent chains of multiply-adds, which hide each other's latency."""
SMALL, LARGE = (64, 256, 6), (256, 1024, 4)
"""The width of three layers, the batch size, and the updates in a block."""


class Subclass(DDPG):
    """An agent of a user, whose Python code runs for every update."""

    def target(self, rows):
        return super().target(rows) - 0.1


def make_agent(kind: type[ActorCritic], width: int, compiled: bool = True) -> ActorCritic:
    settings = {"goal": "relative", "direction_scale": 0.03, "drop_details": True}
    inputs = Inputs(OBSERVATION, GOAL, range(3), range(11, 23), None, **settings)
    shared = {"action_size": ACTION, "value_range": (-20.0, 0.0), "seed": 0, "device": "cpu"}
    return kind(inputs=inputs, hidden=(width,) * 3, compiled=compiled, **shared)


def random_block(rows: int, count: int) -> Batch:
    random = np.random.default_rng(0)

    def uniform(*size: int) -> np.ndarray:
        return random.random((count, rows, *size), np.float32)

    state, next_state = (State(uniform(OBSERVATION), uniform(GOAL), uniform(GOAL)) for _ in range(2))
    ids = np.zeros((count, rows), int)
    return Batch(
        ids, state, uniform(ACTION), -uniform(), 0.95 * uniform(), uniform(), next_state, uniform() < 0.3
    )


def updates(
    kind: type[ActorCritic], size: tuple, compiled: bool = True, threads: int = 1
) -> Callable[[], int]:
    width, rows, count = size
    agent, block = make_agent(kind, width, compiled), random_block(rows, count)

    def run() -> int:
        torch.set_num_threads(threads)
        agent.update(block)
        return count

    return run


def products_of_a_block(size: tuple) -> list[tuple[torch.Tensor, ...]]:
    """Operands with the shapes of DDPG's products, and memory for their results."""
    width, rows, count = size
    agent = make_agent(DDPG, width)
    actor = list(pairwise([agent.inputs.size, *agent.hidden, ACTION]))
    critic = list(pairwise([agent.inputs.size + ACTION, *agent.hidden, 1]))

    def forward(layers: list) -> list:
        return [(torch.rand(rows, inputs), torch.rand(inputs, outputs)) for inputs, outputs in layers]

    def to_inputs(layers: list) -> list:
        return [(torch.rand(rows, outputs), torch.rand(inputs, outputs).T) for inputs, outputs in layers]

    def to_weights(layers: list) -> list:
        return [(torch.rand(rows, inputs).T, torch.rand(rows, outputs)) for inputs, outputs in layers]

    critic_step = forward(actor + 2 * critic) + to_inputs(critic[1:]) + to_weights(critic)
    actor_step = (
        forward(actor + critic) + to_inputs([(ACTION, width), *critic[1:], *actor[1:]]) + to_weights(actor)
    )
    critic_step, actor_step = ([(a, b, a @ b) for a, b in step] for step in (critic_step, actor_step))
    return count * critic_step + count // agent.policy_delay * actor_step


def matrix_products(products: list[tuple[torch.Tensor, ...]], count: int) -> Callable[[], int]:
    def run() -> int:
        torch.set_num_threads(1)
        for left, right, out in products:
            torch.mm(left, right, out=out)
        return count

    return run


def multiply_adds(values: Pointer) -> None:
    """A kernel that works in registers alone, on the processor's widest vectors."""
    places = [chain * processor().lanes for chain in range(CHAINS)]
    factor, totals = values[0], [Variable(values[place]) for place in places]
    for _ in loop(LINKS):
        for total in totals:
            total.value = factor.multiply_add(factor, total.value)
    for place, total in zip(places, totals, strict=True):
        values[place] = total.value


def at_the_peak() -> Callable[[], int]:
    (address,) = addresses([Kernel(multiply_adds)], host()).values()
    kernel, values = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address), aligned(CHAINS * host().lanes)

    def run() -> int:
        values[:] = 0.3
        kernel((ctypes.c_int64 * 1)(values.ctypes.data))
        return 1

    return run


def microseconds(run: Callable[[], int]) -> float:
    """For one update, over enough blocks to make the cache's first misses negligible."""
    # A thread that an earlier case left in the pool would help this one.
    end_pool()
    begun, count = perf_counter(), 0
    while perf_counter() - begun < 0.02:
        count += run()
    return 1e6 * (perf_counter() - begun) / count


def main() -> None:
    first = updates(DDPG, SMALL)
    begun = perf_counter()
    first()
    compiling = perf_counter() - begun

    sizes = {"DDPG 3x64": SMALL, "DDPG 3x256": LARGE}
    blocks = {name: (products_of_a_block(size), size[2]) for name, size in sizes.items()}
    cases = {f"{name}, matrix products": matrix_products(*block) for name, block in blocks.items()}
    cases["peak"] = at_the_peak()
    for kind in DDPG, TD3, SAC, TQC:
        cases[f"{kind.__name__} 3x64"] = updates(kind, SMALL)
        cases[f"{kind.__name__} 3x64, torch"] = updates(kind, SMALL, compiled=False)
    cases["DDPG 3x64, own loss"] = updates(Subclass, SMALL)
    cases["DDPG 3x256"] = updates(DDPG, LARGE)
    cases["DDPG 3x256, two threads"] = updates(DDPG, LARGE, threads=2)
    cases["SAC 3x256"] = updates(SAC, LARGE)
    cases["SAC 3x256, two threads"] = updates(SAC, LARGE, threads=2)
    for run in cases.values():
        run()
    # In turns, so that a slow moment of the machine hits every case.
    rounds = [{name: microseconds(run) for name, run in cases.items()} for _ in range(ROUNDS)]

    def ratio(slow: str, fast: str) -> float:
        return round(statistics.median(times[slow] / times[fast] for times in rounds), 2)

    def gigaflops(case: str, operations: float) -> float:
        return operations / statistics.median(each[case] for each in rounds) / 1e3

    peak, rates = gigaflops("peak", 2 * CHAINS * LINKS * host().lanes), {}
    for name, (products, count) in blocks.items():
        operations = sum(2 * left.numel() * right.shape[1] for left, right, _ in products)
        rates[name] = gigaflops(name, operations / count)
    result = {
        "peak_gigaflops": round(peak),
        "share_of_the_peak": {name: round(rate / peak, 2) for name, rate in rates.items()},
        "microseconds_per_update": {
            name: round(statistics.median(each[name] for each in rounds)) for name in cases
        },
        "times_its_matrix_products": {
            name: ratio(name, f"{name}, matrix products") for name in ("DDPG 3x64", "DDPG 3x256")
        },
        "times_faster_than_torch": {
            name: ratio(f"{name} 3x64, torch", f"{name} 3x64") for name in ("DDPG", "TD3", "SAC", "TQC")
        },
        "own_loss_times_faster_than_torch": ratio("DDPG 3x64, torch", "DDPG 3x64, own loss"),
        "gain_from_a_second_core": {
            name: ratio(name, f"{name}, two threads") for name in ("DDPG 3x256", "SAC 3x256")
        },
        "seconds_of_the_first_block": round(compiling, 2),
    }
    write_result("update_speed", result, "llvmlite")
    print(*(f"{name}: {value}" for name, value in result.items()), sep="\n")


if __name__ == "__main__":
    main()
