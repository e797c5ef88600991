"""How far the critic overrates goals that cannot be reached, with and without goals from other episodes.

    python experiments/unreachable_goals.py

Two rooms share a wall without a door. Each episode has its goal in the room where it starts. A goal in the
other room is never reached, so its true value is the least possible return. In wide rooms a good policy
hardly ever touches the wall, and in corridors it often does.
"""

import tempfile

import gymnasium
import numpy as np
import torch
from study import write_result

import herl

VARIANTS = {
    "future": ["goals=future"],
    "future and task": ["goals=future", "goals.future=0.6", "goals.task=0.2"],
    "future, second goals from task": ["goals=future", "second_goals=task"],
}
COMMON = [
    *("task.max_episode_steps=20", "cores=1", "agent.hidden=[64,64]", "agent.tau=0.2"),
    *("total_steps=6000", "evaluation.every=6000", "stop_at_success=null"),
]
FAR_WALLS = {"rooms": 1.0, "corridors": 0.2}
SEEDS = (1, 2, 3)


def room_points(side, far_wall, random):
    """[N, 2] points in the rooms `side` [N], which are -1 or 1."""
    return np.column_stack(
        [side * random.uniform(0.1, far_wall, len(side)), random.uniform(-1, 1, len(side))]
    )


class TwoRooms(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = gymnasium.spaces.Dict(
        {
            key: gymnasium.spaces.Box(-1, 1, (2,), float)
            for key in ("observation", "achieved_goal", "desired_goal")
        }
    )

    def __init__(self, far_wall):
        self.far_wall = far_wall

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.choice([-1, 1])
        self.position, self.goal = room_points(np.full(2, self.side), self.far_wall, self.np_random)
        return self.observe(), {}

    def step(self, action):
        before = self.position
        x, y = before + 0.15 * action
        self.position = np.array([self.side * np.clip(self.side * x, 0.1, self.far_wall), np.clip(y, -1, 1)])
        reward = self.compute_reward(self.position, self.goal, {})
        at_wall = np.allclose(np.abs([before[0], self.position[0]]), 0.1)
        return self.observe(), reward, False, False, {"is_success": reward == 0, "at_wall": at_wall}

    def observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}

    def compute_reward(self, achieved, goal, info):
        return (np.linalg.norm(achieved - goal, axis=-1) < 0.1) - 1.0


class Overrating(herl.Callback):
    """At the run's end, asks the critic for the value of goals in the other room."""

    def __init__(self, far_wall):
        self.far_wall = far_wall

    @torch.no_grad()
    def on_end(self, run):
        agent, random = run.agent, np.random.default_rng(0)
        side = random.choice([-1, 1], 2000)
        position, goal = (
            torch.tensor(room_points(each, self.far_wall, random)).float() for each in (side, -side)
        )
        inputs = agent.inputs(position, position, goal)
        value = agent.value(agent.critic, inputs, agent.actor(inputs).tanh()).mean().item()
        self.result = {
            # The only evaluation is the last, so this mean covers all of training.
            "rows_at_the_wall": round(run.metrics["train/info/at_wall"], 3),
            "value": round(value, 1),
            "true_value": round(agent.value_range[0], 1),
            "success": run.metrics["eval/success_rate"],
        }


def overrating(overrides: list[str], far_wall: float) -> dict:
    callback, overrides = Overrating(far_wall), [*overrides, f"env.kwargs.far_wall={far_wall}"]
    with tempfile.TemporaryDirectory() as folder:
        herl.train(env=TwoRooms, run_dir=folder, overrides=overrides, callbacks=[callback])
    return callback.result


if __name__ == "__main__":
    runs = {
        f"{layout}, {name}": {
            seed: overrating([*COMMON, *overrides, f"seed={seed}"], far_wall) for seed in SEEDS
        }
        for layout, far_wall in FAR_WALLS.items()
        for name, overrides in VARIANTS.items()
    }
    write_result("unreachable_goals", {"runs": runs})
    print(*runs.items(), sep="\n")
