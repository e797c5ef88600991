"""Time herl's replay beside the HER buffers of Stable-Baselines3 and cpprb, in one run.

    pip install stable-baselines3 cpprb
    OMP_NUM_THREADS=1 python experiments/replay_speed.py

The transitions are shaped like FetchPush's, and every buffer gets the same episodes and reward function. A
figure is the time per batch of 256 in the best of many short rounds, since other work only ever adds time.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cpprb
import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer

from herl import replay
from herl.core import machine
from herl.core.types import Array, Episode, State
from herl.structure import Reflection, Symmetry

BATCH, BLOCK, LENGTH, SMALL = 256, 8, 50, 10_000
SIZES = {"observation": 25, "achieved_goal": 3, "desired_goal": 3}
Case = Callable[[], object]


def reward(achieved: Array, goal: Array, _: object = None) -> Array:
    gap = achieved - goal
    return (np.einsum("ij,ij->i", gap, gap) <= 0.05**2) - np.float32(1)


def make_episodes(count: int) -> list[Episode]:
    """An object that lies still, except that in half of the episodes it is pushed for ten steps."""
    random, episodes = np.random.default_rng(0), []
    for number in range(count):
        moves, start = np.zeros((LENGTH + 1, 3)), random.integers(1, LENGTH - 10)
        moves[start : start + 10] = number % 2 * random.normal(0, 0.02, (10, 3))
        achieved = (random.uniform(0, 0.3, 3) + moves.cumsum(axis=0)).astype(np.float32)
        desired = np.tile(random.uniform(0, 0.3, 3), (LENGTH + 1, 1)).astype(np.float32)
        states = State(random.random((LENGTH + 1, 25), np.float32), achieved, desired)
        action = random.random((LENGTH, 4), np.float32)
        episodes.append(Episode(states, action, reward(achieved[1:], desired[1:])))
    return episodes


def herl_cases(name: str, rows: int, episodes: list[Episode], **stages: Any) -> dict[str, tuple[Case, int]]:
    buffer = replay.ReplayBuffer(rows, replay.FunctionTask(reward, reward_range=(-1, 0)), **stages)
    for _ in range(rows // SMALL):
        buffer.add_episodes(episodes)
    errors = np.random.default_rng(0).exponential(size=BLOCK * BATCH)
    prioritized = buffer.wants_errors

    def draw(count: int | None) -> None:
        ids = buffer.sample(BATCH, count).ids
        if prioritized:
            buffer.update_priorities(ids, errors[: ids.size].reshape(ids.shape))

    return {name: (lambda: draw(None), 1), f"{name}_block": (lambda: draw(BLOCK), BLOCK)}


def recipe() -> dict[str, Any]:
    symmetries = [
        Symmetry(
            Reflection.of(25, [6 + axis, 14 + axis, 20 + axis], [(axis, 0.15)], swap),
            Reflection.of(3, about=[(axis, 0.15)]),
            Reflection.of(4, [axis]),
        )
        for axis, swap in enumerate([[], [(9, 10), (23, 24)]])
    ]
    goals = replay.GoalMixture(original=0.2, future=0.6, desired=0.2)
    relay = replay.Relay([0, 1, 2])
    return {"sampler": replay.MovingSampler(), "goals": goals, "relay": relay, "symmetries": symmetries}


def stable_baselines_case(rows: int, episodes: list[Episode]) -> tuple[Case, int]:
    """Filled through 100 parallel environments, to save time. Its `sample` returns torch tensors."""
    episodes = episodes[:100]
    space = spaces.Dict({key: spaces.Box(-np.inf, np.inf, (size,)) for key, size in SIZES.items()})
    env: Any = SimpleNamespace(env_method=lambda _, achieved, goal, infos, indices: [reward(achieved, goal)])
    buffer = HerReplayBuffer(rows, space, spaces.Box(-1, 1, (4,)), env, device="cpu", n_envs=len(episodes))
    states = {key: np.stack([getattr(each.states, key) for each in episodes], axis=1) for key in SIZES}
    action = np.stack([each.action for each in episodes], axis=1)
    rewards = np.stack([each.reward for each in episodes], axis=1)
    for step in np.arange(rows // len(episodes)) % LENGTH:
        before, after = ({key: value[at] for key, value in states.items()} for at in (step, step + 1))
        done = np.full(len(episodes), step == LENGTH - 1)
        buffer.add(before, after, action[step], rewards[step], done, [{}] * len(episodes))
    return lambda: buffer.sample(BATCH), 1


def cpprb_case(rows: int, episodes: list[Episode], prioritized: bool) -> tuple[Case, int]:
    """It relabels when it stores, in five copies, so its rows hold a fifth of the experience."""
    buffer = cpprb.HindsightReplayBuffer(
        rows,
        {"obs": {"shape": 28}, "act": {"shape": 4}, "next_obs": {"shape": 28}},
        LENGTH,
        lambda state, _, goal: reward(state[:, 25:], goal),
        goal_func=lambda state: state[:, 25:],
        goal_shape=(3,),
        prioritized=prioritized,
    )
    for number in range(rows // (5 * LENGTH)):
        episode = episodes[number % len(episodes)]
        states = np.concatenate(episode.states[:2], axis=1)
        buffer.add(obs=states[:-1], act=episode.action, next_obs=states[1:])
        buffer.on_episode_end(episode.states.desired_goal[0])
    errors = np.random.default_rng(0).exponential(size=BATCH)
    if prioritized:
        return lambda: buffer.update_priorities(buffer.sample(BATCH)["indexes"], errors), 1
    return lambda: buffer.sample(BATCH), 1


def measure(cases: dict[str, tuple[Case, int]], rounds: int) -> dict[str, float]:
    """Microseconds per batch."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (case, batches) in cases.items():
            case()
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 0.004:
                case()
                calls += 1
            times[name].append(1e6 * elapsed / (calls * batches))
    return {name: round(min(values), 1) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the size of the large buffers")
    parser.add_argument("--rounds", type=int, default=51)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results/replay_speed.json")
    arguments = parser.parse_args()
    large, episodes = max(arguments.rows // SMALL, 1) * SMALL, make_episodes(SMALL // LENGTH)
    cases = {
        **herl_cases("herl_small", SMALL, episodes),
        **herl_cases("herl_large", large, episodes),
        **herl_cases("herl_prioritized_large", large, episodes, sampler=replay.PrioritizedSampler()),
        **herl_cases("herl_recipe_small", SMALL, episodes, **recipe()),
        **herl_cases("herl_cher_small", SMALL, episodes, selector=replay.CurriculumSelector()),
        "stable_baselines3_small": stable_baselines_case(SMALL, episodes),
        "stable_baselines3_large": stable_baselines_case(large, episodes),
        "cpprb_large": cpprb_case(large, episodes, prioritized=False),
        "cpprb_prioritized_large": cpprb_case(large, episodes, prioritized=True),
    }
    times = measure(cases, arguments.rounds)
    pairs = [
        ("stable_baselines3_small", "herl_small"),
        ("stable_baselines3_small", "herl_small_block"),
        ("stable_baselines3_large", "herl_large"),
        ("herl_large", "herl_small"),
        ("herl_large_block", "herl_small_block"),
        ("herl_prioritized_large", "herl_large"),
        ("herl_prioritized_large_block", "herl_large_block"),
        ("cpprb_large", "herl_large"),
        ("cpprb_large", "herl_large_block"),
        ("cpprb_prioritized_large", "herl_prioritized_large"),
        ("cpprb_prioritized_large", "herl_prioritized_large_block"),
    ]
    result = {
        "rows": {"small": SMALL, "large": large, "batch": BATCH, "batches_in_a_block": BLOCK},
        "microseconds_per_batch": times,
        "time_ratios": {f"{over} / {under}": round(times[over] / times[under], 2) for over, under in pairs},
        "versions": machine.versions("stable-baselines3", "cpprb"),
        "hardware": machine.hardware(),
    }
    text = json.dumps(result, indent=2)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
