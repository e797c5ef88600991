"""Score runs by OGBench's protocol: five fixed tasks of 50 episodes each, in the stock environment.

    python experiments/ogbench_score.py runs/studies/offline_mazes/*/*/ --name offline_mazes_protocol

The policy is the run's last one, and gets the environment's `info["goal"]`. It reads the part that it was
trained on.
"""

import argparse
from pathlib import Path

import gymnasium
import numpy as np
from study import write_result

import herl
from herl.agents import Policy

TASKS, EPISODES, SIDE_BY_SIDE = 5, 50, 10


def play(policy: Policy, envs: list[gymnasium.Env], task: int, first_seed: int) -> int:
    """How many of these environments end an episode in success."""
    starts = [env.reset(seed=first_seed + n, options={"task_id": task}) for n, env in enumerate(envs)]
    observation, goal = np.array([each[0] for each in starts]), np.array([each[1]["goal"] for each in starts])
    playing, successes = dict(enumerate(envs)), 0
    while playing:
        actions = policy({"observation": observation, "desired_goal": goal})
        for number, env in list(playing.items()):
            observation[number], _, terminated, truncated, info = env.step(actions[number])
            if terminated or truncated:
                successes += bool(info["success"])
                del playing[number]
    return successes


def score(run: Path, episodes: int = EPISODES, search: bool = True) -> dict:
    # The mazes draw their starts and goals from NumPy's global stream.
    np.random.seed(7)  # noqa: NPY002
    policy = herl.load_policy(run)
    if not search:
        policy.parts.pop("waypoints", None)
    envs = [gymnasium.make(policy.spec.id) for _ in range(SIDE_BY_SIDE)]
    tasks = [
        sum(play(policy, envs, task, 1000 * task + first) for first in range(0, episodes, SIDE_BY_SIDE))
        / episodes
        for task in range(1, TASKS + 1)
    ]
    result = {"success": round(float(np.mean(tasks)), 3), "tasks": tasks, "episodes_per_task": episodes}
    print(run, result, flush=True)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--name", help="write experiments/results/NAME.json")
    parser.add_argument("--episodes", type=int, default=EPISODES, choices=range(10, 51, 10), help="per task")
    parser.add_argument("--no-search", action="store_true", help="take the waypoints out of the policy")
    arguments = parser.parse_args()
    scores = {
        "/".join(run.parts[-2:]): score(run, arguments.episodes, not arguments.no_search)
        for run in arguments.runs
    }
    if arguments.name:
        write_result(arguments.name, {"runs": scores}, "ogbench")
