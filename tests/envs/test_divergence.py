from types import SimpleNamespace

import gymnasium
import mujoco
import numpy as np
import pytest

from herl.envs import TaskOverrides, describe
from herl.replay import EpisodeAssembler
from tests.toy_envs import box


def simulators(envs):
    if hasattr(envs, "_robot"):
        return envs._robot.data
    return [env.unwrapped.data for env in envs._host._envs]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("FetchPush-v4", {"backend": "gymnasium"}),
        ("FetchPush-v4", {"reduced_physics": True}),
        ("FetchPush-v4", {"action_repeat": 2}),
        ("HandManipulateEggFull-v1", {}),
        ("PointMaze_UMaze-v3", {}),
    ],
)
def test_a_diverged_step_ends_its_episode_and_is_not_stored(env, options, make, capfd, monkeypatch, tmp_path):
    # MuJoCo writes its log into the current folder.
    monkeypatch.chdir(tmp_path)
    repeat = options.get("action_repeat", 1)
    description = describe(env, overrides=TaskOverrides(max_episode_steps=5 * repeat))
    envs, episodes = make(description, 2, workers=0, **options), []
    assembler, state = EpisodeAssembler(episodes.extend), envs.reset([0, 1])
    actions = np.zeros((2, description.spec.action_size))
    for number in range(9):
        # The second divergence is in an episode's first step, which leaves nothing to store.
        if number in (2, 3):
            simulators(envs)[0].qvel[-8:], simulators(envs)[0].qpos[-1] = 1e12, 1e12
        envs.send(actions)
        step = envs.receive()
        assembler.add(state, actions, step)
        state = step.start
    assert [(len(episode.action), episode.terminated) for episode in episodes] == [(2, 0), (5, 0), (5, 0)]
    assert np.abs(np.diff(episodes[0].states.achieved_goal[:, :3], axis=0)).max() < 0.05
    assert capfd.readouterr().err.count("diverged") == 1


class MjData:
    """dm_control wraps a simulation in a class of the same name."""

    __slots__ = ("ptr",)


def slotted(data):
    holder = MjData()
    holder.ptr = data
    return holder


class Exploding(gymnasium.Env):
    """Its third step diverges, in a simulation that only `keep` of it leads to."""

    action_space, observation_space = box(1, 1), box(1)

    def __init__(self, keep):
        model = mujoco.MjModel.from_xml_string(
            '<mujoco><worldbody><body><joint type="slide"/><geom size="1"/></body></worldbody></mujoco>'
        )
        data = mujoco.MjData(model)
        self.kept, self.idle, self._find = keep(data), mujoco.MjData(model), lambda: data

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps, data = self.steps + 1, self._find()
        data.qvel[:] = 1e12 if self.steps == 3 else 0
        mujoco.mj_step(data.model, data)
        return data.qpos.copy(), 0.0, False, False, {}


class WithProperty(Exploding):
    data = property(lambda self: self._find())


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: WithProperty(lambda data: None),
        lambda: Exploding(lambda data: SimpleNamespace(_physics=SimpleNamespace(_data=slotted(data)))),
        lambda: Exploding(lambda data: {"arms": [(data,)]}),
    ],
)
def test_divergence_is_noticed_wherever_the_simulation_is_kept(make_env, make, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    envs = make(describe(make_env, overrides=TaskOverrides(max_episode_steps=5)), 1, workers=0)
    envs.reset([0])
    discarded = []
    for _ in range(7):
        envs.send(np.zeros((1, 1)))
        discarded.append(int(envs.receive().discarded[0]))
    assert discarded == [0, 0, 1, 0, 0, 1, 0]
