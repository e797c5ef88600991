"""Runs a training step as machine code, after a trial has shown that the code agrees with torch."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from herl.core.notice import warn
from herl.core.threads import pool_size
from herl.core.types import Array
from herl.jit.operations import ADAM_BETAS, decayed_rate
from herl.jit.python_state import PythonState
from herl.jit.tracing import Follower, NotCompilableError, Recorder, Results, StepFunction, to_tensors

if TYPE_CHECKING:
    from herl.jit.lowering import Lowering

TOLERANCE = 0.05
"""How far a trial may be from torch, as a share of the mean change. It is this large because rounding can
reverse Adam's step for a weight whose gradient is near 0."""
PRODUCTS_PER_THREAD = 1e6
"""Multiply-adds in one pass through a network that make it worth waking one more thread."""
STEPS_PER_RECORDING = 100
"""A step that has to be recorded again more often than this is left to torch, after a few tries."""


class CompiledStep:
    """The machine code for a step, which is a function from named tensors to one result and named metrics.

    A step may have several variants, such as one that also trains an actor. Inputs come as arrays [K, B, ...]
    or [K] for K steps. The results are the first result of every step [K, ...], and the latest metrics.

    `run` makes one step and always runs its Python code. `replay` makes many steps without that code, which
    is only right if the code would do the same again, as `can_replay` tells.

    Attributes:
        failure: Why torch computes the steps from now on, or None.
        foreign_code: As in `PythonState`.
        reads_varying_state: The step sets this if it reads something that `watch` was told to ignore.
    """

    def __init__(self) -> None:
        self.failure: str | None = None
        self.foreign_code: Collection[str] = ()
        self.reads_varying_state = False
        self._state: PythonState | None = None
        self._steps = self._recordings = 0
        self._forget()

    def __reduce__(self) -> tuple[Any, ...]:
        # The machine code holds the addresses of tensors, so a copy of their owner starts without it.
        return CompiledStep, ()

    def _forget(self) -> None:
        self._variants: dict[Hashable, Lowering] = {}
        self._repeating: set[Hashable] = set()
        self._tensors: list[Tensor] = []
        self._integers: list[Tensor] = []
        self._trainable: list[Tensor] = []
        self._assumed: list[Any] = []

    def watch(self, owner: object, ignored: Collection[str]) -> None:
        """Look for changes to the object whose method the step is. Call this before each block of steps."""
        if self._state is None or self._state.has_changed(owner):
            self._state = PythonState(owner, ignored)
            self.foreign_code = self._state.foreign_code
            self._repeating.clear()

    def can_replay(self, variants: Sequence[Hashable], arrays: Mapping[str, Array]) -> bool:
        return self._repeating.issuperset(variants) and self._assumed == self._assumptions(arrays)

    def _assumptions(self, arrays: Mapping[str, Array]) -> list[Any]:
        """What a recording has built in. If any of it changes, the step is recorded again."""
        return [
            *((name, each.shape[1:]) for name, each in arrays.items()),
            *map(Tensor.data_ptr, self._tensors),
            *(each.numpy().tobytes() for each in self._integers),
            # The rest bears on gradients, in ways that no torch call shows.
            all(each.requires_grad and not each._backward_hooks for each in self._trainable),
            *self.foreign_code,
        ]

    @torch.enable_grad()
    def run(self, step: StepFunction, variant: Hashable, arrays: Mapping[str, Array]) -> Results:
        """Make one step, on arrays [1, ...]."""
        self._steps += 1
        if self._variants and self._assumed != self._assumptions(arrays):
            self._start_again("the shapes of the batches or the places of the tensors keep changing")
        if self.failure:
            return _as_block(step(to_tensors(arrays)))
        if variant not in self._variants:
            recorded = Recorder(step, arrays)
            try:
                return self._compile(recorded, variant, arrays)
            except Exception as error:
                is_expected = isinstance(error, NotCompilableError)
                self._fail(str(error) if is_expected else f"compiling raised {error!r}")
                return _as_block(recorded.torch_results)

        self.reads_varying_state = False
        self._repeating.discard(variant)
        followed = Follower(self._variants[variant].recorded, step, arrays)
        if followed.torch_results:
            self._start_again("the update's torch calls keep changing from one update to the next")
            return _as_block(followed.torch_results)
        if not (self.foreign_code or self.reads_varying_state or followed.has_new_numbers):
            self._repeating.add(variant)
        return self.replay((variant,), arrays)

    def _start_again(self, reason_if_frequent: str) -> None:
        self._forget()
        self._recordings += 1
        if self._recordings > 4 + self._steps / STEPS_PER_RECORDING:
            self._fail(reason_if_frequent)

    def _fail(self, reason: str) -> None:
        self.failure = reason
        self._forget()
        warn(f"updates run in torch, which is slower, because {reason}. See agent.compiled.")

    def _compile(self, recorded: Recorder, variant: Hashable, arrays: Mapping[str, Array]) -> Results:
        """Undo the step that torch has just made, and repeat it in machine code. Raise if the two differ."""
        # The first update loads LLVM, so a process that only acts never does.
        from herl.jit.lowering import Lowering

        self._variants[variant] = Lowering(recorded, variant, list(self._variants.values()))
        self._tensors = list({each for lowering in self._variants.values() for each in lowering.tensors})
        self._integers = [each for each in self._tensors if not each.is_floating_point()]
        self._trainable = [each for each in self._tensors if each.requires_grad]
        self._assumed = self._assumptions(arrays)
        reference = _changes(recorded, recorded.torch_results)
        after = {each: each.detach().clone() for each in recorded.before}
        random_states = {each: each.get_state() for each in recorded.random_states}
        try:
            _restore(recorded.before, recorded.random_states)
            results = self.replay((variant,), arrays)
            if not all(each.get_state().equal(state) for each, state in random_states.items()):
                raise NotCompilableError("the update sets the state of its random generator")
            require_agreement(_changes(recorded, results), reference)
        except BaseException:
            _restore(after, random_states)
            raise
        recorded.free_memory()
        return results

    def replay(self, variants: tuple[Hashable, ...], arrays: Mapping[str, Array]) -> Results:
        """Make K steps in one call of machine code."""
        steps = [self._variants[each] for each in variants]
        latest = {step: index for index, step in enumerate(steps)}
        ports: dict[Hashable, Array] = {**arrays, **_adam_factors(steps), **_noise(steps)}  # type: ignore[dict-item]
        for step in latest:
            ports |= {each: np.empty((len(steps), *each.layout), np.float32) for each in step.outputs}
        most_threads = 1 + int(max(step.products for step in latest) / PRODUCTS_PER_THREAD)
        # Threads of the run's pool help once they have nothing else to do.
        free_threads = max(torch.get_num_threads(), 1 + pool_size())
        steps[0].program.run(variants, ports, min(most_threads, free_threads))

        metrics: dict[str, Tensor] = {}
        for step in sorted(latest, key=latest.__getitem__):
            metrics |= {each.name: each.tensor(ports[each][latest[step]]) for each in step.outputs[1:]}
        return steps[0].outputs[0].tensor(ports[steps[0].outputs[0]]), metrics


def _as_block(results: Results) -> Results:
    return results[0].detach()[None], results[1]


def _restore(tensors: Mapping[Tensor, Tensor], random_states: Mapping[torch.Generator, Tensor]) -> None:
    for tensor, values in tensors.items():
        tensor.data.copy_(values)
    for generator, state in random_states.items():
        generator.set_state(state)


def _changes(recorded: Recorder, results: Results) -> dict[str, Array]:
    """A step's results and what it has done to each group of tensors, for `require_agreement`."""
    # A metric that is not finite would make the whole step look diverged.
    finite = [name for name, each in recorded.torch_results[1].items() if each.isfinite().all()]
    groups = {"the results": [results[0], *(results[1][name] for name in finite)]}
    for role, group in recorded.changed.items():
        groups[role] = [each.data - recorded.before[each] for each in group]
    return {role: torch.cat([*map(torch.flatten, group)]).numpy() for role, group in groups.items()}


def _adam_factors(steps: Sequence["Lowering"]) -> dict[Hashable, Array]:
    """What `kernels.adam` needs for each optimizer [K, 1, 2]. This also counts the optimizers' steps."""
    factors: dict[Hashable, Array] = {}
    for index, step in enumerate(steps):
        for port, (call, count) in step.optimizers.items():
            if port not in factors:
                factors[port] = np.empty((len(steps), 1, 2), np.float32)
            count[()] = number = float(count) + 1
            rate = decayed_rate(call.arguments[-2], call.arguments[-1], number)
            factors[port][index] = rate / (1 - ADAM_BETAS[0] ** number), (1 - ADAM_BETAS[1] ** number) ** -0.5
    return factors


def _noise(steps: Sequence["Lowering"]) -> dict[Hashable, Array]:
    """The numbers [K, B, ...] of each step's first draw, its second, and so on, in torch's order."""
    *starts, count = accumulate((len(step.recorded.draws) for step in steps), initial=0)
    if not count:
        return {}
    draws = max((step.recorded.draws for step in steps), key=len)
    shape, generator = draws[0]
    # torch makes normal numbers in groups of 16, so only whole groups come out the same in one larger draw.
    if prod(shape) % 16:
        noise = np.stack([torch.randn(shape, generator=generator).numpy() for _ in range(count)])
    else:
        noise = torch.randn((count, *shape), generator=generator).numpy()
    return {
        ("noise", draw): noise.take([start + draw for start in starts], axis=0, mode="clip")
        for draw in range(len(draws))
    }


def require_agreement(changes: Mapping[str, Array], reference: Mapping[str, Array]) -> None:
    """Raise unless two ways to compute an update changed the same. A diverged reference proves nothing."""
    if all(np.isfinite(each).all() for each in reference.values()):
        for role, wanted in reference.items():
            # The constant allows for the rounding of a weight, which a tiny learning rate does not exceed.
            allowed = TOLERANCE * np.abs(wanted).sum() + 1e-6 * wanted.size
            if not np.abs(changes[role] - wanted).sum() <= allowed:
                raise ArithmeticError(f"a trial update disagreed with torch's on the CPU, in {role}")
