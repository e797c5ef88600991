"""The torch operations that compile, and their gradients, against torch."""

import llvmlite.binding as llvm
import pytest
import torch
from torch.nn.functional import softplus

from herl.agents import MLP, TQC, Adam
from herl.jit import machine_code
from herl.jit.step import CompiledStep
from tests.agents.building import make_agent, random_block


def run(engine, step, values):
    """The result of a step on values [B, width], or None if it does not compile."""
    results = engine.run(lambda _, inputs: (step(inputs["x"]), {}), ("only",), {"x": values[None].numpy()})
    return results and results[0][0]


def compiled(step, values):
    engine = CompiledStep()
    result = run(engine, step, values)
    assert engine.failure is None
    return result


@pytest.mark.parametrize("function", [torch.exp, torch.tanh, softplus])
def test_functions_are_accurate_over_their_whole_range(function):
    sizes = torch.cat([torch.logspace(-20, 1.9, 2000), torch.tensor([1e30, torch.inf, torch.nan])])
    values = torch.stack([sizes, -sizes], dim=1)
    result = compiled(function, values)
    wanted = function(values.double()).float()
    torch.testing.assert_close(result, wanted, rtol=6e-7, atol=1e-37, equal_nan=True)


FUNCTIONS = {
    "division": lambda x: x[:, :2] / (1 + x[:, 2:3].detach().abs()),
    "joining": lambda x: torch.cat([x.relu() + x, x[:, 1:2].exp()], dim=1).tanh(),
    "bounds": lambda x: (2 - x[:, :1]).clamp(x[:, 1:].detach()) * x[:, 1:].clamp(-0.5, 0.3),
    "ties": lambda x: torch.stack([x, x.detach()]).amax(0),
    "choices": lambda x: (x > 0) * (x < 0.5).float() * -x * (x.argmax(1) == 2).float()[:, None],
    "axes": lambda x: x.unflatten(1, (2, 2)).transpose(1, 2).flatten(1)[:, [3, 0, 0]],
    "pairs": lambda x: (x[:, :, None] - x[:, None, :2]).square().mean((1, 2)),
    "extremes": lambda x: torch.stack(x.chunk(2, dim=-1)).amin(0).amax(-1, keepdim=True),
    "norms": lambda x: torch.linalg.vector_norm(x.detach().relu(), dim=-1) * softplus(x).sum(-1),
    "sums over the batch": lambda x: (x - x.mean(0)) * (x - x.mean()).square().mean(0) + x.detach().amax(),
    "constants": lambda x: x + torch.zeros_like(x) + x.detach().amin(0),
    "sorting": lambda x: x * x.detach().sort(-1).values,
    "on a bound": lambda x: (x - x.detach()).clamp(0, 1) + (x - x.detach()).clamp(max=0),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_and_gradients_match_torch(function):
    values = torch.randn(100, 3, generator=torch.Generator().manual_seed(0))

    def learn(make_step):
        network = MLP(3, [], 4, layer_norm=False, generator=torch.Generator().manual_seed(1))
        scale = torch.nn.Parameter(torch.tensor([1.0, 2.0, 0.5, -1.0]))
        optimizer = Adam([*network.parameters(), scale], 0.01)

        def step(x):
            result = function(network(x) * scale)
            loss = (result * result + result).mean()
            optimizer.minimize(loss)
            return result.detach().reshape(len(x), -1)

        # After Adam's first step, its means are a tenth of the gradients.
        return make_step(step, values), optimizer.means

    torch.testing.assert_close(learn(compiled), learn(lambda step, x: step(x)), atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.cos(), "`cos`"),
        (lambda x: x if x.sum() > 0 else -x, "`bool`"),
        (lambda x: x * x.sum().item(), "`item`"),
        (lambda x: x[:4] + x[4:], "different rows"),
        (lambda x: x[:3].sum(0), "different rows"),
        (lambda x: x[:, :1] - x[:, 0], "different rows"),
        (lambda x: x[x[:, 0] > 0], "indexes"),
        (lambda x: x.sort(-1).indices, "indices"),
        (lambda x: (y := x * 2)[:, :1].add_(1) + y, "`add`"),
        (lambda x: torch.add(x, x, alpha=2), "TypeError"),
        (lambda x: (x > 0) + (x > -1), "disagreed"),
        (lambda x: x.clamp(min=x[:, :1]), "`clamp`"),
        (lambda x: x.double(), "`double`"),
    ],
)
def test_anything_else_is_left_to_torch_with_the_reason(function, reason, capsys):
    engine, values = CompiledStep(), torch.randn(8, 3, generator=torch.Generator().manual_seed(0))
    assert run(engine, function, values) is None
    assert reason in engine.failure
    assert capsys.readouterr().err.count(engine.failure) == 1


@pytest.mark.parametrize("function", [torch.abs, lambda x: x.sort(-1).values, lambda x: x.detach() / x])
def test_a_gradient_that_the_engine_lacks_is_not_taken_for_zero(function):
    engine, network = CompiledStep(), MLP(3, [], 4, layer_norm=False)
    optimizer, before = Adam(network.parameters(), 0.01), network.weight_0.detach().clone()

    def step(x):
        optimizer.minimize(function(network(x)).mean())
        return x

    assert run(engine, step, torch.ones(8, 3)) is None
    assert "gradient" in engine.failure
    assert torch.equal(network.weight_0, before)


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
    processor, code = machine_code.describe(triple, name, features), []

    def translate_only(kernels, _):
        module, machine = machine_code.translate(list(dict.fromkeys(kernels)), processor)
        code.append(machine.emit_assembly(module))
        raise NotImplementedError

    monkeypatch.setattr(machine_code, "host", lambda: processor)
    monkeypatch.setattr(machine_code, "addresses", translate_only)
    make_agent(TQC).update(random_block())
    assert instruction in code[0]
