import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

import herl
from herl.agents import DDPG, SAC, TD3, TQC, Recurrent
from herl.agents.policy import Policy
from herl.core.spec import Entry, EnvSpec
from herl.errors import InputError, RunError
from tests.agents.building import make_agent, make_constant, random_block

ENTRIES = [
    (Entry((key,), (size,)),) for key, size in [("observation", 4), ("achieved_goal", 2), ("desired_goal", 2)]
]
SPEC = EnvSpec("Some-v0", 20, *ENTRIES, action_low=(0.0, -5.0), action_high=(2.0, 5.0), action_shape=(2,))
OBSERVATIONS = random_block((6,)).state._asdict()


def one(index):
    return {key: values[index] for key, values in OBSERVATIONS.items()}


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, TQC, Recurrent])
def test_a_reloaded_policy_gives_the_same_actions(kind, tmp_path):
    agent = make_agent(kind)
    agent.observe(random_block())
    policy = Policy(agent.deployed, SPEC)
    policy.save(tmp_path / "policy.pt")
    expected = policy(OBSERVATIONS)
    for path in (tmp_path, str(tmp_path / "policy.pt")):
        np.testing.assert_array_equal(herl.load_policy(path)(OBSERVATIONS), expected)
    np.testing.assert_allclose(herl.load_policy(tmp_path)(one(3)), expected[3], atol=1e-5)


def test_actions_come_in_the_environments_own_bounds():
    agent = make_agent(SAC)
    make_constant(agent.deployed.actor, [np.arctanh(0.5), -20.0, 3.0, 3.0])
    action = Policy(agent.deployed, SPEC)(one(0))
    assert action.tolist() == pytest.approx([1.5, -5.0])
    assert action in gymnasium.spaces.Box(np.float32(SPEC.action_low), np.float32(SPEC.action_high))


def test_the_deployed_policy_is_a_running_average_of_the_actor():
    agent = make_agent(DDPG, averaging=0.25)
    agent._updates = 1000
    before = agent.deployed.actor.weight_0.clone()
    agent.update(random_block((2, 8)))
    torch.testing.assert_close(agent.deployed.actor.weight_0, 0.75 * before + 0.25 * agent.actor.weight_0)
    assert not torch.equal(agent.deployed.actor.weight_0, before)


def test_a_recurrent_policy_remembers_until_it_is_reset():
    policy = Policy(make_agent(Recurrent).deployed, SPEC)
    first, second = policy(one(0)), policy(one(0))
    assert not np.allclose(first, second)
    with pytest.raises(InputError, match="reset"):
        policy(OBSERVATIONS)
    policy.reset()
    np.testing.assert_array_equal(policy(one(0)), first)


def test_a_policy_loads_without_the_training_packages(tmp_path):
    Policy(make_agent(SAC).deployed, SPEC).save(tmp_path / "policy.pt")
    program = (
        "import sys, herl\n"
        "herl.load_policy(sys.argv[1])("
        "{'observation': [0] * 4, 'achieved_goal': [0, 0], 'desired_goal': [1, 1]})\n"
        "print([name for name in ('mujoco', 'gymnasium', 'hydra', 'omegaconf') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).strip() == "[]"


def test_a_missing_damaged_or_newer_policy_is_named(tmp_path):
    file = tmp_path / "policy.pt"
    with pytest.raises(InputError, match="no policy at"):
        herl.load_policy(tmp_path)
    Policy(make_agent(SAC).deployed, SPEC).save(file)
    torch.save(torch.load(file, weights_only=True) | {"format_version": 99}, file)
    with pytest.raises(InputError, match="newer herl"):
        herl.load_policy(file)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        herl.load_policy(file)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"observation": [0, np.nan, 0, 0]}, r"its observation, at indices \[1\]"),
        ({"desired_goal": [None, 0]}, r"its desired_goal, at indices \[0\]"),
        ({"achieved_goal": [0, -np.inf]}, "its achieved_goal"),
        ({"observation": None}, "has shape"),
        ({"observation": [0, 0, 0]}, "has shape"),
    ],
)
def test_a_bad_observation_is_refused_and_leaves_the_hidden_state(fault, words):
    network = make_agent(Recurrent).deployed
    troubled, untroubled = Policy(network, SPEC), Policy(network, SPEC)
    for index in range(2):
        with pytest.raises(InputError, match=words):
            troubled(one(index) | fault)
        np.testing.assert_array_equal(troubled(one(index)), untroubled(one(index)))


def test_a_spoilt_normalizer_neither_acts_nor_replaces_a_saved_policy(tmp_path):
    policy = Policy(make_agent(SAC).deployed, SPEC)
    policy.network.inputs.shift[0] = np.nan
    with pytest.raises(RunError, match="NaN actions"):
        policy(one(0))
    with pytest.raises(RunError, match="diverged"):
        policy.save(tmp_path / "policy.pt")


def test_a_damaged_byte_never_changes_the_actions(tmp_path):
    file, policy = tmp_path / "policy.pt", Policy(make_agent(SAC).deployed, SPEC)
    policy.save(file)
    whole, expected = file.read_bytes(), policy(OBSERVATIONS)
    # This bit of the archive's index marks a tensor as a folder, which torch alone would leave unread.
    folder_flag = whole.rindex(b"archive/data/6") - 8
    for at in [folder_flag, *range(0, len(whole), len(whole) // 60)]:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            np.testing.assert_array_equal(herl.load_policy(file)(OBSERVATIONS), expected)
        except InputError as error:
            assert f"{file} is damaged" in str(error)  # noqa: PT017
