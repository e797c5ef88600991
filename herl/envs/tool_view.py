"""An arm's environment as an agent sees it through a `Tool`: with the tool's actions and features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from herl.core import Array, Entry, EnvSpec, InputError, State, StateDict, Step, VectorEnv, require
from herl.envs.description import Description
from herl.envs.vector import VectorEnvWrapper
from herl.structure import TaskStructure
from herl.tool import FEATURES, Tool


def make_tool(description: Description, speed: float, joint_speed: float) -> Tool:
    arm, servos = description.structure.arm, description.structure.servos
    if not (arm and servos):
        raise InputError(
            f"tool.speed needs an arm's kinematics, and none are known for {description.spec.id}. Use "
            "env=arm, give task.structure its arm and servos, or set tool.speed=null."
        )
    return Tool(arm, servos, description.spec.without_images().observation_size, speed, joint_speed)


def seen_through(tool: Tool, description: Description) -> Description:
    """The tool is the effector. Its features say all that the joints and the object's orientation do."""
    arm, first = tool.arm, tool.vectors
    idle = [] if arm.gripper else [*tool.joints, first + 8]
    idle += [] if arm.orientation else [first + 9, first + 10]
    details = sorted({*description.structure.details, *arm.chain.joints, *idle})
    effector = range(first, first + description.spec.goal_size) if arm.has_object else ()
    structure = TaskStructure(tuple(effector), details=tuple(details))
    return replace(description, spec=_spec_through(tool, description.spec), structure=structure)


def _spec_through(tool: Tool, spec: EnvSpec) -> EnvSpec:
    vectors, size = spec.without_images().observation_entries, tool.action_size
    features = [
        Entry(("tool", name), (count,), training_only=name == "alignment" and spec.has_training_only)
        for name, count in FEATURES.items()
    ]
    entries = (*vectors, *features, *spec.observation_entries[len(vectors) :])
    actions = {"action_low": (-1.0,) * size, "action_high": (1.0,) * size, "action_shape": (size,)}
    return replace(spec, observation_entries=entries, action_entries=(), **actions)  # type: ignore[arg-type]


class WithTool(VectorEnvWrapper):
    """Takes the tool's actions, and adds its features to each observation."""

    def __init__(self, envs: VectorEnv, tool: Tool) -> None:
        super().__init__(envs)
        self.tool, self.spec = tool, _spec_through(tool, envs.spec)
        self._memory = np.zeros((envs.num_envs, tool.memory_size), np.float32)

    def reset(self, seeds: Sequence[int]) -> State:
        self._memory[:], state = 0, self.envs.reset(seeds)
        self._observation = state.observation
        return self._seen(state)

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        targets, self._memory = self.tool.command(actions, self._observation, self._memory)
        self.envs.send(targets)

    def receive(self) -> Step:
        step = self.envs.receive()
        start = reached = self._seen(step.reached)
        self._observation = step.start.observation
        if (ended := step.terminated | step.truncated).any():
            self._memory[ended] = 0
            start = self._seen(step.start)
        return replace(step, reached=reached, start=step.start._replace(observation=start.observation.copy()))

    def state_dict(self) -> StateDict | None:
        envs, own = self.envs.state_dict(), {"memory": self._memory.copy(), "observation": self._observation}
        return envs and {"envs": envs, "frames": np.array(self.tool.arm.chain.frames), **own}

    def load_state_dict(self, state: StateDict) -> None:
        is_same = self.tool.arm.chain.has_links_of(state["frames"])
        advice = "The arm's file has other links than this run began with. Restore it, or start anew."
        require(is_same, advice)
        self.envs.load_state_dict(state["envs"])
        self._memory, self._observation = state["memory"].copy(), state["observation"]

    def _seen(self, state: State) -> State:
        return state._replace(observation=self.tool.observe(state.observation, self._memory))
