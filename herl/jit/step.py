"""Runs a training step as machine code, after a trial has shown that the code agrees with torch."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from herl.core import Array, warn
from herl.core.threads import pool_size
from herl.jit.operations import ADAM_BETAS, decayed_rate
from herl.jit.python_state import PythonState
from herl.jit.tracing import NotCompilableError, Recorder, Results, StepFunction, require_support

if TYPE_CHECKING:
    from herl.jit.lowering import Lowering

Ports = Mapping[Any, Array]
TOLERANCE = 0.05
"""How far a trial may be from torch, as a share of the mean change. It is this large because rounding can
reverse Adam's step for a weight whose gradient is near 0."""
PRODUCTS_PER_THREAD = 1e6
"""Multiply-adds in one pass through a network that make it worth waking one more thread."""
STEPS_PER_RECORDING, FREE_RECORDINGS = 100, 10
"""A step that has to be recorded again more often than this is quicker in torch."""


class CompiledStep:
    """The machine code for a `StepFunction`, which is a method of some object, its owner.

    A step may have several variants, such as one that also trains an actor. Each is recorded once, and then
    repeated without its Python code. So it is recorded again after any change to what that code may read.

    Attributes:
        failure: Why torch has to compute the steps from now on, or None.
        reads_varying_state: The step sets this if it reads something that `watch` was told to ignore.
    """

    def __init__(self) -> None:
        self.failure: str | None = None
        self.reads_varying_state = False
        self._state: PythonState | None = None
        self._variants: dict[Hashable, Lowering] = {}
        self._tensors: list[Tensor] = []
        self._assumed: list[Any] = []
        self._steps = self._recordings = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # The machine code holds the addresses of tensors, so a copy of their owner starts without it.
        return CompiledStep, ()

    def watch(self, owner: object, ignored: Collection[str]) -> None:
        """Look for changes to the owner, except to the ignored attributes. Call this before each `run`."""
        if self._state is None or self._state.has_changed():
            self._state, self._variants = PythonState(owner, ignored), {}
            if names := self._state.foreign_code:
                self.failure = f"the agent has code that is not herl's, in {', '.join(names)}"

    def run(self, step: StepFunction, variants: tuple[Hashable, ...], arrays: Ports) -> Results | None:
        """Make K steps on arrays [K, B, ...] or [K]. Returns all results [K, B, 1], and the latest metrics.

        If the steps do not compile, this changes nothing and returns None.
        """
        if self._assumed != self._assumptions(arrays):
            self._variants = {}
        self._recordings += not self._variants
        for variant in dict.fromkeys(variants):
            if variant not in self._variants and (reason := self._compile(step, variant, arrays)):
                self.failure, self._variants = reason, {}
                warn(f"updates run in torch, which is slower, because {reason}. See agent.compiled.")
                return None
        self._steps += len(variants)
        return self._replay(variants, arrays)

    def _assumptions(self, arrays: Ports) -> list[Any]:
        """What a recording has built in, beyond the `PythonState`."""
        shapes = [(name, each.shape[1:]) for name, each in arrays.items()]
        tensors = [(each.data_ptr(), each.requires_grad, not each._backward_hooks) for each in self._tensors]
        return [*shapes, *tensors]

    def _compile(self, step: StepFunction, variant: Hashable, arrays: Ports) -> str | None:
        """Try one step in torch and in machine code, and undo both. Returns why the code is of no use."""
        if self._recordings > FREE_RECORDINGS + self._steps / STEPS_PER_RECORDING:
            return "the agent's settings or the shapes of its batches keep changing"
        first, self.reads_varying_state = {name: each[:1] for name, each in arrays.items()}, False
        recorded = Recorder(step, variant, first)
        try:
            # The first update loads LLVM, so a process that only acts never does.
            from herl.jit.lowering import Lowering

            is_varying = self.reads_varying_state or (self._state and self._state.has_changed())
            require_support(not is_varying, "the update depends on a counter, or sets an attribute")
            reference = recorded.changes(recorded.results[0])
            recorded.undo()
            self._variants[variant] = Lowering(recorded, variant, list(self._variants.values()))
            require_agreement(recorded.changes(self._replay((variant,), first)[0]), reference)
        except Exception as error:
            return str(error) if isinstance(error, NotCompilableError) else f"compiling raised {error!r}"
        finally:
            recorded.undo()
        self._tensors = list({each for lowering in self._variants.values() for each in lowering.buffers})
        self._assumed = self._assumptions(arrays)
        return None

    def _replay(self, variants: tuple[Hashable, ...], arrays: Ports) -> Results:
        """Make K steps in one call of machine code."""
        steps = [self._variants[each] for each in variants]
        latest = {output: index for index, step in enumerate(steps) for output in step.outputs}
        written = {(name, shape): np.empty((len(steps), *shape), np.float32) for name, shape in latest}
        most_threads = 1 + int(max(step.products for step in steps) / PRODUCTS_PER_THREAD)
        # Threads of the run's pool help once they have nothing else to do.
        free_threads = max(torch.get_num_threads(), 1 + pool_size())
        ports = {**arrays, **_adam_factors(steps), **_noise(steps), **written}
        steps[0].program.run(variants, ports, min(most_threads, free_threads))
        result = torch.from_numpy(written.pop(steps[0].outputs[0]))
        metrics = {name: each[latest[name, shape]] for (name, shape), each in written.items()}
        return result, {name: torch.from_numpy(each.T.squeeze()) for name, each in metrics.items()}


def _adam_factors(steps: Sequence["Lowering"]) -> dict[Hashable, Array]:
    """What `kernels.adam` needs for each optimizer [K, 1, 2]. This also counts the optimizers' steps."""
    factors: dict[Hashable, Array] = {}
    for index, step in enumerate(steps):
        for port, (count, learning_rate, halving) in step.optimizers.items():
            if port not in factors:
                factors[port] = np.empty((len(steps), 1, 2), np.float32)
            count[()] = number = float(count) + 1
            rate = decayed_rate(learning_rate, halving, number)
            factors[port][index] = rate / (1 - ADAM_BETAS[0] ** number), (1 - ADAM_BETAS[1] ** number) ** -0.5
    return factors


def _noise(steps: Sequence["Lowering"]) -> dict[Hashable, Array]:
    """The numbers [K, B, ...] of each step's first draw, its second, and so on, in torch's order."""
    *starts, count = accumulate((len(step.draws) for step in steps), initial=0)
    if not count:
        return {}
    draws = max((step.draws for step in steps), key=len)
    shape, generator = draws[0]
    noise = np.stack([torch.randn(shape, generator=generator).numpy() for _ in range(count)])
    return {("noise", at): noise.take(np.add(starts, at), axis=0, mode="clip") for at in range(len(draws))}


def require_agreement(changes: Mapping[str, Array], reference: Mapping[str, Array]) -> None:
    """Raise unless two ways to compute an update changed the same. A diverged reference proves nothing."""
    if all(np.isfinite(each).all() for each in reference.values()):
        for role, wanted in reference.items():
            # The constant allows for the rounding of a weight, which a tiny learning rate does not exceed.
            allowed = TOLERANCE * np.abs(wanted).sum() + 1e-6 * wanted.size
            if not np.abs(changes[role] - wanted).sum() <= allowed:
                raise ArithmeticError(f"a trial update disagreed with torch's on the CPU, in {role}")
