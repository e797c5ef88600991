"""An arm's exported policy. Shapes use J hinges and A joints, of which the last may be a gripper."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


class ArmPolicy:
    """Everything is in the units and the world frame of the arm's file."""

    def __init__(self, file: str | Path) -> None:
        self._session = _open(Path(file))
        self._shapes = {each.name: each.shape for each in self._session.get_inputs()}
        metadata = self._session.get_modelmeta().custom_metadata_map
        facts = _interface(metadata)
        if "frames" not in facts or "observation" not in self._shapes:
            raise ValueError(f"{file} is not for an arm without a camera. Export a run of env=arm.")
        spec = json.loads(metadata["herl_spec"])
        self.joints: list[str] = facts["action"]
        self.rate: float = facts["rate"]
        self.steps: int = spec["max_episode_steps"]
        self.low, self.high = np.array(spec["action_low"]), np.array(spec["action_high"])
        self.home, self.gripper = np.array(facts["home"]), tuple(facts["gripper"])
        self.has_object = len(facts["observation"]) > len(self.joints)
        self._box, self._frames = np.array(facts["box"]), np.reshape(facts["frames"], (-1, 3, 4))
        self.hinges = len(self._frames) - 1
        self.reset()

    def reset(self) -> None:
        has_memory = "memory" in self._shapes
        self._kept = {"memory": np.zeros((1, self._shapes["memory"][1]), np.float32)} if has_memory else {}

    def __call__(self, observation: Array, goal: Array) -> Array:
        """[A] the next targets. `observation` holds the joints, and then any object's pose."""
        state = {
            "observation": observation,
            "achieved_goal": self.achieved(observation),
            "desired_goal": goal,
        }
        inputs = {name: values[None].astype(np.float32) for name, values in state.items()}
        targets, *memory = self._session.run(None, inputs | self._kept)
        self._kept = dict(zip(self._kept, memory, strict=True))
        return np.asarray(targets[0], float)

    def achieved(self, observation: Array) -> Array:
        """[3] the position that should come to the goal."""
        return observation[-7:-4] if self.has_object else self.tool(observation)

    def tool(self, joints: Array) -> Array:
        """[3] the position of the tool's point."""
        point = self._frames[-1, :, 3]
        for frame, angle in zip(self._frames[-2::-1], joints[: self.hinges][::-1], strict=True):
            cosine, sine = np.cos(angle), np.sin(angle)
            turn = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
            point = frame[:, :3] @ turn @ point + frame[:, 3]
        return point

    def is_in_workspace(self, point: Array) -> bool:
        """Whether it lies in or near the box in which the tool was trained to move."""
        low, high = self._box
        margin = 0.25 * (high - low).max()
        return bool(((point > low - margin) & (point < high + margin)).all())

    @property
    def workspace(self) -> str:
        return "from {} to {} m".format(*self._box.round(3).tolist())


def _interface(metadata: dict[str, str]) -> dict[str, Any]:
    environment = json.loads(metadata.get("herl_environment", "null")) or {}
    return dict((environment.get("found") or {}).get("interface") or {})


def _open(file: Path) -> Any:
    # onnxruntime would report its use to its maker, and reads this variable as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    # The network is small, and idle threads would spin on the cores that a camera needs.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file.read_bytes(), options)
