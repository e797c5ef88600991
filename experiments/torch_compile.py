"""Times an update in eager torch, with `torch.compile`, and in herl's own engine.

    python experiments/torch_compile.py            # DDPG, in about two minutes
    python experiments/torch_compile.py TD3 TQC    # other agents

Run it on an idle machine that has a C++ compiler. It writes `results/torch_compile.json`. The sizes are those
of the Push preset, on one thread. `torch.compile` starts from an empty cache, and is used in two ways:

    losses          on the two loss functions, as a user would apply it
    whole update    on one graph of two updates, with their backward passes, Adam and the target network

The second is its best case. It also leaves out the deployed policy's average and the metrics.
"""

import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from time import perf_counter

import torch
from study import write_result
from torch.fx.experimental.proxy_tensor import make_fx
from update_speed import ROUNDS, SMALL, make_agent, microseconds, random_block, updates

from herl import agents
from herl.agents import ActorCritic, Adam, TensorBatch, UpdateBatches

WIDTH, ROWS, COUNT = SMALL


def in_torch(kind: type[ActorCritic]) -> ActorCritic:
    agent = make_agent(kind, WIDTH, compiled=False)
    # A generator as an argument would break the graph.
    agent.noise = torch.randn_like
    return agent


def compiled_losses(kind: type[ActorCritic]) -> Callable[[], int]:
    agent, block = in_torch(kind), random_block(ROWS, COUNT)
    agent.critic_loss, agent.actor_loss = torch.compile(agent.critic_loss), torch.compile(agent.actor_loss)

    def run() -> int:
        agent.update(block)
        return COUNT

    return run


def plain_adam(optimizer: Adam, loss: torch.Tensor) -> None:
    """Adam in elementwise operations, which `torch.compile` can fuse."""
    gradients = torch.autograd.grad(loss, optimizer.trained)
    steps = optimizer.steps.add_(1)
    for parameter, mean, square, gradient in zip(
        optimizer.trained, optimizer.means, optimizer.squares, gradients, strict=True
    ):
        mean.lerp_(gradient, 0.1)
        square.lerp_(gradient * gradient, 0.001)
        deviation = (square / (1 - 0.999**steps)).sqrt() + 1e-8
        parameter.detach().sub_(optimizer.learning_rate / (1 - 0.9**steps) * mean / deviation)


def compiled_update(kind: type[ActorCritic]) -> Callable[[], int]:
    agent, block = in_torch(kind), random_block(ROWS, COUNT)
    # The graph may only change tensors that are among its arguments.
    state = list(agent.target_critic.parameters())
    for optimizer in (each for each in vars(agent).values() if isinstance(each, Adam)):
        optimizer.minimize = partial(plain_adam, optimizer)
        state += [*optimizer.trained, *optimizer.buffers()]

    def two_updates(state: list, first: TensorBatch, second: TensorBatch) -> list[torch.Tensor]:
        return [agent.learn(UpdateBatches(False, first)), agent.learn(UpdateBatches(True, second))]

    def pairs() -> list[tuple[TensorBatch, TensorBatch]]:
        batches = [TensorBatch(*map(torch.clone, each)) for each in agent.batches(block)]
        return list(zip(batches[::2], batches[1::2], strict=True))

    graph = torch.compile(make_fx(two_updates)(state, *pairs()[0]), fullgraph=True)

    @torch.no_grad()
    def run() -> int:
        for pair in pairs():
            graph(state, *pair)
        return COUNT

    return run


def measure(kind: type[ActorCritic]) -> dict:
    makers = {
        "herl": lambda: updates(kind, SMALL),
        "eager": lambda: updates(kind, SMALL, compiled=False),
        "torch.compile, losses": lambda: compiled_losses(kind),
        "torch.compile, whole update": lambda: compiled_update(kind),
    }
    cases, first_block = {}, {}
    for name, make in makers.items():
        begun = perf_counter()
        cases[name] = make()
        cases[name]()
        first_block[name] = round(perf_counter() - begun, 1)
    # In turns, so that a slow moment of the machine hits every case.
    rounds = [{name: microseconds(run) for name, run in cases.items()} for _ in range(ROUNDS)]
    return {
        "microseconds_per_update": {n: round(statistics.median(each[n] for each in rounds)) for n in cases},
        "times_herls": {
            n: round(statistics.median(each[n] / each["herl"] for each in rounds), 2) for n in cases
        },
        "seconds_of_the_first_block": first_block,
    }


def main() -> None:
    torch.set_num_threads(1)
    with TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        result = {name: measure(getattr(agents, name)) for name in sys.argv[1:] or ["DDPG"]}
    write_result("torch_compile", result, "llvmlite")
    for name, figures in result.items():
        print(name, *(f"  {key}: {value}" for key, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
