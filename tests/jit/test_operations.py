"""The torch operations that compile, and their gradients, against torch."""

import llvmlite.binding as llvm
import pytest
import torch
from torch.nn.functional import relu, softplus

from herl.agents import MLP, TQC, Adam
from herl.jit import machine_code
from herl.jit.step import CompiledStep
from tests.agents.building import make_agent, random_block


def compiled(step, values):
    """The result and the metrics of a step on values [B, width], which must compile."""
    engine = CompiledStep()
    result, metrics = engine.run(lambda inputs: step(inputs["x"]), "only", {"x": values[None].numpy()})
    assert engine.failure is None
    return result[0], metrics


@pytest.mark.parametrize("function", [torch.exp, torch.tanh, softplus, torch.sqrt])
def test_functions_are_accurate_over_their_whole_range(function):
    sizes = torch.cat([torch.logspace(-20, 1.9, 2000), torch.tensor([1e30, torch.inf, torch.nan])])
    values = torch.stack([sizes, -sizes], dim=1)
    result, _ = compiled(lambda x: (function(x), {}), values)
    wanted = function(values.double()).float()
    torch.testing.assert_close(result, wanted, rtol=6e-7, atol=1e-37, equal_nan=True)


def in_place(x):
    y = torch.ones_like(x)
    y *= x
    y += x[:, :1]
    return y.relu_()


def broadcast_without_gradients(x):
    with torch.no_grad():
        first, second = torch.broadcast_tensors(x, x[:, :1])
    return first * second.detach() + x


FUNCTIONS = {
    "division": lambda x: x[:, :2] / (1 + x[:, 2:3] * x[:, 2:3]).sqrt() + 2 / (3 + x[:, :1].sigmoid()),
    "joining": lambda x: torch.cat([relu(x) + x, x[:, 1:2].exp()], dim=1).tanh(),
    "bounds": lambda x: (2 - x[:, :1]).maximum(x[:, 1:]).abs() * x[:, 1:].clamp(-0.5, 0.3),
    "bounds that learn": lambda x: x[:, 0].clamp(min=x[:, 1]) + torch.min(x[:, 2], -x[:, 3]),
    "ties": lambda x: (
        torch.minimum(x, x.detach()) + torch.stack([x, x.detach()]).amax(0) + (x - x.data).abs()
    ),
    "choices": lambda x: torch.where((x > 0) & ~(x >= 0.5), x**3, -x) * (x.argmax(1) == 2).float()[:, None],
    "axes": lambda x: x.T.unflatten(0, (2, 2)).permute(2, 1, 0).flip(1).flatten(1)[:, [3, 0, 0]],
    "pairs": lambda x: (x[:, :, None] - x[:, None, :2]).square().mean((1, 2)),
    "extremes": lambda x: torch.stack(x.chunk(2, dim=-1)).min(0).values.amax(-1, keepdim=True),
    "norms": lambda x: torch.linalg.vector_norm(x.relu(), dim=-1) * softplus(x).sum(-1),
    "sums over the batch": lambda x: (x - x.mean(0)) / ((x - x.mean()).square().mean(0).sqrt() + x.amax()),
    "constants": lambda x: x * torch.arange(4) + torch.ones_like(x) * torch.tensor([0.5]) + x.amin(0),
    "sorting": lambda x: x * x.detach().sort(-1).values,
    "in place": in_place,
    "a bound before an infinite slope": lambda x: x.clamp(min=0).sqrt() + (-x.clamp(max=0)).sqrt(),
    "on a bound": lambda x: (x - x.detach()).clamp(0, 1) + (x - x.detach()).clamp(max=0),
    "ties with an index": lambda x: (
        torch.stack([x, x.detach()]).max(0).values + 2 * torch.stack([x.detach(), x]).min(dim=0).values
    ),
    "a call that returns its argument": broadcast_without_gradients,
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_and_gradients_match_torch(function):
    values = torch.randn(100, 3, generator=torch.Generator().manual_seed(0))

    def learn(run):
        network = MLP(3, [], 4, layer_norm=False, generator=torch.Generator().manual_seed(1))
        scale = torch.nn.Parameter(torch.tensor([1.0, 2.0, 0.5, -1.0]))
        optimizer = Adam([*network.parameters(), scale], 0.01)

        def step(x):
            result = function(network(x) * scale)
            loss = (result * result + result).mean()
            optimizer.minimize(loss)
            return result.detach(), {"loss": loss.detach()}

        # After Adam's first step, its means are a tenth of the gradients.
        return run(step, values), optimizer.means

    torch.testing.assert_close(learn(compiled), learn(lambda step, x: step(x)), atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.cos(), "`cos`"),
        (lambda x: x if x.sum() > 0 else -x, "`bool`"),
        (lambda x: x * x.sum().item(), "`item`"),
        (lambda x: x + x.flip(0), "different rows"),
        (lambda x: x[:3].sum(0), "different rows"),
        (lambda x: x[:, :1] - x[:, 0], "different rows"),
        (lambda x: x * torch.arange(8)[:, None], "different rows"),
        (lambda x: x[x[:, 0] > 0], "indexes"),
        (lambda x: x.sort(-1).indices, "indices"),
        (lambda x: (y := x * 2)[:, :1].add_(1) + y, "in place"),
        (lambda x: torch.add(x, x, alpha=2), "`add`"),
        (lambda x: (x > 0) + (x > 1), "`add`"),
        (lambda x: torch.linalg.vector_norm(x, 1), "`linalg_vector_norm`"),
        (lambda x: x.double(), "`double`"),
    ],
)
def test_anything_else_is_left_to_torch_with_the_reason(function, reason, capsys):
    engine, values = CompiledStep(), torch.randn(8, 3, generator=torch.Generator().manual_seed(0))
    for _ in range(2):
        result, _ = engine.run(
            lambda inputs: (function(inputs["x"]), {}), "only", {"x": values[None].numpy()}
        )
        assert torch.equal(result[0], function(values))
    assert reason in engine.failure
    assert capsys.readouterr().err.count(engine.failure) == 1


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
