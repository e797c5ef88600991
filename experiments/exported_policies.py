"""Play the episodes that `herl eval` scores once more, with the exported policy in onnxruntime alone.

    python experiments/exported_policies.py RUN [RUN ...]

It writes `results/exported_policies.json`.
"""

import argparse
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime

import herl
from herl.api.plan import describe_env
from herl.cli.main import main
from herl.config.stored import read_config, trusted_config
from herl.core.seeds import episode_seeds

EPISODES = 50
TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(uint8)": np.uint8}


def play(session: onnxruntime.InferenceSession, env: gymnasium.Env, seed: int) -> tuple[dict, dict]:
    """The last observation and info of an episode."""
    ports = {port.name: port for port in session.get_inputs()}
    memory = {"memory": np.zeros((1, ports.pop("memory").shape[1]), np.float32)} if "memory" in ports else {}
    seen, is_over = env.reset(seed=seed)[0], False
    while not is_over:
        inputs = {name: np.array([seen[name]], TYPES[port.type]) for name, port in ports.items()}
        action, *next_memory = session.run(None, inputs | memory)
        memory = dict(zip(memory, next_memory, strict=True))
        seen, _, terminated, truncated, info = env.step(action[0])
        is_over = terminated or truncated
    return seen, info


def compare(run: Path, episodes: int = EPISODES) -> dict:
    scored, config = herl.evaluate(run, episodes=episodes, seed=0), read_config(run)
    with tempfile.TemporaryDirectory() as folder:
        assert main(["export", str(run), "-o", f"{folder}/policy.onnx"]) == 0
        session = onnxruntime.InferenceSession(f"{folder}/policy.onnx")
    description = describe_env(trusted_config(config, run, {}))
    with description.blueprint.make() as env:
        ends = [play(session, env, seed) for seed in episode_seeds(0, "scoring", episodes)]
    success = np.array([info.get("is_success", info.get("success")) for _, info in ends], float)
    achieved, desired = (
        description.task.embed(np.array([seen[key] for seen, _ in ends]))
        for key in ("achieved_goal", "desired_goal")
    )
    distance = np.linalg.norm(achieved - desired, axis=1)
    return {
        "herl eval": scored.success_rate,
        "onnxruntime": success.mean(),
        "episodes with another outcome": int((success != scored.success).sum()),
        "greatest difference in the final distance": float(np.abs(distance - scored.distance).max()),
    }


if __name__ == "__main__":
    from study import write_result

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, nargs="+")
    results = {"/".join(run.parts[-2:]): compare(run) for run in parser.parse_args().runs}
    write_result("exported_policies", {"episodes": EPISODES, "runs": results}, "onnxruntime")
