"""How far the critic overrates goals that cannot be reached, with and without goals from other episodes.

    python experiments/unreachable_goals.py

Two rooms share a wall without a door. Each episode has its goal in the room where it starts. A goal in the
other room is never reached, so its true value is the least possible return.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import gymnasium
import numpy as np
import torch
from study import write_result

from herl.assembly import assemble
from herl.config.compose import Composer
from herl.reporting.progress import read_progress
from herl.run_folder import RunFolder
from herl.stopping import StopRequest
from herl.stopwatch import Stopwatch

VARIANTS = {
    "future": ["goals=future"],
    "future and task": ["goals=future", "goals.future=0.6", "goals.task=0.2"],
    "future, second goals from task": ["goals=future", "second_goals=task"],
}
COMMON = [
    *("env=custom", "env.id=TwoRooms-v0", "cores=1", "agent.hidden=[64,64]"),
    *(
        "total_steps=20000",
        "evaluation.every=20000",
        "learning.updates_per_step=0.25",
        "agent.tau=0.2",
        "stop_at_success=null",
    ),
]
SEEDS = (1, 2, 3)


def room_points(side, random):
    """[N, 2] points in the rooms `side` [N], which are -1 or 1."""
    return np.column_stack([side * random.uniform(0.1, 1, len(side)), random.uniform(-1, 1, len(side))])


class TwoRooms(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = gymnasium.spaces.Dict(
        {
            key: gymnasium.spaces.Box(-1, 1, (2,), float)
            for key in ("observation", "achieved_goal", "desired_goal")
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.choice([-1, 1])
        self.position, self.goal = room_points(np.full(2, self.side), self.np_random)
        return self.observe(), {}

    def step(self, action):
        x, y = self.position + 0.15 * action
        self.position = np.array([self.side * np.clip(self.side * x, 0.1, 1), np.clip(y, -1, 1)])
        reward = self.compute_reward(self.position, self.goal, {})
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}

    def compute_reward(self, achieved, goal, info):
        return (np.linalg.norm(achieved - goal, axis=-1) < 0.1) - 1.0


def overrating(overrides: list[str]) -> dict:
    with Composer() as composer, tempfile.TemporaryDirectory() as path, ExitStack() as cleanup:
        parts = assemble(composer.compose(overrides), Stopwatch(perf_counter()), cleanup)
        parts.trainer(cleanup.enter_context(RunFolder(Path(path))), cleanup).run(StopRequest())
        success = read_progress(Path(path))[-1]["eval_success"]
    agent, random = parts.learner.agent, np.random.default_rng(0)
    side = random.choice([-1, 1], 2000)
    position, goal = (torch.tensor(room_points(each, random)).float() for each in (side, -side))
    with torch.no_grad():
        inputs = agent.inputs(position, position, goal)
        value = agent.value(agent.critic, inputs, agent.actor(inputs).tanh()).mean().item()
    truth = agent.value_range[0]
    return {"value": round(value, 1), "true_value": round(truth, 1), "success": success}


if __name__ == "__main__":
    gymnasium.register("TwoRooms-v0", TwoRooms, max_episode_steps=20)
    runs = {
        name: {seed: overrating([*COMMON, *overrides, f"seed={seed}"]) for seed in SEEDS}
        for name, overrides in VARIANTS.items()
    }
    write_result("unreachable_goals", {"runs": runs})
    print(*runs.items(), sep="\n")
