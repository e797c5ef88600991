"""Machine code and a GPU are used only after a trial."""

import subprocess
import sys
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch

import herl
from herl.agents import DDPG, DQN, GCBC, IQL, SAC, TD3, TQC
from herl.errors import InputError
from herl.jit import kernels, lowering, machine_code, step
from herl.jit.builder import Integer, Pointer
from herl.runs.folder import read_record
from tests.agents.building import discrete_actions, make_agent, random_block


def after_three_updates(kind, **settings):
    """In blocks of one, of which the first does not update the actor."""
    agent = make_agent(kind, **settings | (discrete_actions((2,)) if kind is DQN else {}))
    names = [sorted(agent.update(random_block((1, 32), seed))[0]) for seed in range(3)]
    return names, agent.state_dict()


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, TQC, DQN, IQL, GCBC])
def test_the_trial_changes_no_result(kind, capsys):
    settings = discrete_actions((2,)) if kind is DQN else {}
    tried, warm = make_agent(kind, **settings), make_agent(kind, **settings)
    warm.update(random_block((4, 32)))
    warm.load_state_dict(tried.state_dict())
    for agent in tried, warm:
        agent.update(random_block((3, 32)))
    np.testing.assert_equal(tried.state_dict(), warm.state_dict())
    assert not capsys.readouterr().err


def without_llvm(patch):
    patch.setitem(sys.modules, "herl.jit.lowering", None)


def with_failing_llvm(patch):
    patch.setattr(machine_code, "_addresses", {})
    patch.setattr(llvm, "create_mcjit_compiler", lambda *_: llvm.parse_assembly("no module"))


def with_long_steps(patch):
    patch.setattr(step, "decayed_rate", lambda rate, *_: 1.1 * rate)


def without_averaging(patch):
    def polyak(follower: Pointer, leader: Pointer, count: Integer, share: Pointer):
        pass

    patch.setattr(kernels, "polyak", polyak)


def with_nans(patch):
    patch.setitem(lowering.ELEMENTWISE, "tanh", lambda x: x * float("nan"))


@pytest.mark.parametrize(
    "damage", [without_llvm, with_failing_llvm, with_long_steps, without_averaging, with_nans]
)
@pytest.mark.parametrize("delay", [2, 3])
def test_torch_takes_over_from_a_broken_compiler_with_one_warning(damage, delay, monkeypatch, capsys):
    damage(monkeypatch)
    states = [after_three_updates(SAC, compiled=each, policy_delay=delay) for each in (True, False)]
    if damage is without_averaging:
        # This fault shows in the actor's first update, so the critic's updates before it were compiled.
        for name, wanted in states[1][1]["tensors"].items():
            np.testing.assert_allclose(states[0][1]["tensors"][name], wanted, atol=2e-5)
    else:
        np.testing.assert_equal(*states)
    assert capsys.readouterr().err.count("Warning: updates run in torch") == 1


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("learning_rate", [1e-9, 1e-3, 0.1])
def test_rounding_is_no_disagreement(scale, learning_rate, capsys):
    block = random_block((2, 256))
    agent = make_agent(TQC, learning_rate=learning_rate, hidden=(64, 64), value_range=None)
    agent.update(replace(block, reward=scale * block.reward))
    assert not capsys.readouterr().err


WITHOUT_EXECUTABLE_MEMORY = """
import ctypes, sys
from herl.agents import DDPG
from tests.agents.building import make_agent, random_block

PR_SET_MDWE = 65
if ctypes.CDLL(None).prctl(PR_SET_MDWE, 1, 0, 0, 0):
    sys.exit(77)
make_agent(DDPG).update(random_block())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses prctl")
def test_an_agent_learns_where_executable_memory_is_denied():
    process = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXECUTABLE_MEMORY], capture_output=True, text=True
    )
    if process.returncode == 77:
        pytest.skip("this kernel cannot deny executable memory")
    assert process.returncode == 0
    assert "cannot allocate executable memory" in process.stderr


def test_a_broken_gpu_is_passed_over_or_refused(monkeypatch, toy, tmp_path, capsys):
    ones, cause = torch.ones, "no kernel image"

    def without_kernels(*shape, **named):
        if named.get("device") == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider more lines")
        return ones(*shape, **named)

    monkeypatch.setattr(torch, "ones", without_kernels)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("herl.building.plan.PRODUCTS_FOR_GPU", 0)
    with pytest.raises(InputError, match=rf"device=cuda, but .*cannot use a GPU.*{cause}.*device=cpu"):
        herl.train(overrides=toy, run_dir=tmp_path / "run", device="cuda")
    result = herl.train(overrides=toy, run_dir=tmp_path / "run")
    assert read_record(result.run_dir)["hardware"]["device"] == "cpu"
    (line,) = [each for each in capsys.readouterr().err.splitlines() if "GPU" in each]
    assert cause in line
