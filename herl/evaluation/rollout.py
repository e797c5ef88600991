"""Recording a policy's episodes."""

from collections.abc import Iterable, Iterator

from herl.agents.policy import Policy
from herl.core.types import Episode, VectorEnv
from herl.replay import EpisodeAssembler


def record(policy: Policy, env: VectorEnv, seeds: Iterable[int]) -> Iterator[tuple[Episode, bool]]:
    """For each seed, an episode of a single environment and whether it ended in success."""
    finished: list[Episode] = []
    assembler = EpisodeAssembler(finished.extend)
    for seed in seeds:
        state = env.reset([seed])
        policy.reset()
        while not finished:
            action = policy.act(state)
            env.send(action)
            step = env.receive()
            assembler.add(state, policy.spec.scale(action), step)
            state = step.start
        yield finished.pop(), bool(step.success[0] == 1)
