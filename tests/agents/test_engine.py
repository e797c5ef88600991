"""The operations that compiled updates are made of, against torch's."""

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch

from herl.agents import TQC
from herl.agents.compiled.engine import jit
from herl.agents.compiled.engine.program import Program
from herl.agents.compiled.engine.tile import cat, gradients, read
from tests.agents.building import make_agent, random_block


def evaluate(function, values):
    """The function of values [B, width], and the gradient of its sum."""
    program = Program(len(values))
    program.for_each_tile("all")
    source = read(program, "values", values.shape[1])
    result = function(source)
    result.write("result")
    gradients(result.sum(), 1, [source])[source].write("gradient")
    arrays = {
        name: np.empty((1, len(values), width), np.float32)
        for name, width in [("result", result.width), ("gradient", source.width)]
    }
    program.run((("all",),), arrays | {"values": values[None].numpy()}, threads=1)
    return [torch.from_numpy(array[0]) for array in arrays.values()]


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("exp", torch.exp),
        ("tanh", torch.tanh),
        ("softplus", torch.nn.functional.softplus),
        ("sqrt", torch.sqrt),
    ],
)
def test_functions_are_accurate_over_their_whole_range(name, reference):
    sizes = torch.cat([torch.logspace(-20, 1.9, 2000), torch.tensor([1e30, torch.inf, torch.nan])])
    values = torch.stack([sizes, -sizes], dim=1)
    result, _ = evaluate(lambda tile: getattr(tile, name)(), values)
    torch.testing.assert_close(
        result, reference(values.double()).float(), rtol=6e-7, atol=1e-37, equal_nan=True
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x, join: x[0:2] / (1 + x[2:3] * x[2:3]).sqrt(),
        lambda x, join: join([x.relu() + x, x[1:2].exp()]).tanh(),
        lambda x, join: (2 - x[:1]).maximum(x[1:]).abs() * x[1:].clamp(-0.5, 0.3),
    ],
)
def test_gradients_match_autograd(function):
    values = torch.randn(100, 3, generator=torch.Generator().manual_seed(0))
    columns = values.T.clone().requires_grad_()
    wanted = function(columns, torch.cat)
    wanted.sum().backward()
    torch.testing.assert_close(evaluate(lambda x: function(x, cat), values), [wanted.T, columns.grad.T])


@pytest.mark.parametrize(
    ("triple", "name", "features", "instruction"),
    [
        ("aarch64-unknown-linux-gnu", "generic", "+neon", "fmla"),
        ("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma", "ymm15"),
    ],
)
def test_kernels_compile_for_other_processors(triple, name, features, instruction, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    processor, code = jit.describe(triple, name, features), []

    def translate_only(kernels, _):
        module, machine = jit.translate(list(dict.fromkeys(kernels)), processor)
        code.append(machine.emit_assembly(module))
        raise NotImplementedError

    monkeypatch.setattr(jit, "host", lambda: processor)
    monkeypatch.setattr(jit, "addresses", translate_only)
    make_agent(TQC).update(random_block())
    assert instruction in code[0]
