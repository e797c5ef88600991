"""Records the torch calls that a step makes, and checks at later steps that it makes the same ones."""

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from herl.core.types import Array

Results = tuple[Tensor, dict[str, Tensor]]
StepFunction = Callable[[dict[str, Tensor]], Results]
NOISE = ("randn", "randn_like")
NOT_RECORDED = {"shape", "size", "len", "ndim", "dim", "numel", "dtype", "device", "set_grad_enabled"}
"""The calls that neither read nor change the numbers in a tensor."""


class NotCompilableError(Exception):
    """The step does something that the engine cannot repeat. The message says what."""


def require_support(condition: object, reason: str) -> None:
    if not condition:
        raise NotCompilableError(reason)


@cache
def name_of(function: Any) -> str:
    """The name of a torch function, method, operator or attribute, without its outer underscores."""
    return str((function.__self__ if function.__name__ == "__get__" else function).__name__.strip("_"))


def tensors_in(nested: Any, kind: type = Tensor) -> list[Any]:
    """The tensors, or the values of another kind, in nested lists, tuples and dicts."""
    if isinstance(nested, list | tuple | dict):
        items = nested.values() if isinstance(nested, dict) else nested
        return [tensor for each in items for tensor in tensors_in(each, kind)]
    return [nested] if isinstance(nested, kind) else []


def map_tensors(function: Callable[[Tensor], Any], nested: Any) -> Any:
    """A copy of nested lists, tuples and dicts, with the function applied to each tensor."""
    if isinstance(nested, dict):
        return {key: map_tensors(function, each) for key, each in nested.items()}
    if isinstance(nested, list | tuple):
        return getattr(nested, "_make", type(nested))([map_tensors(function, each) for each in nested])
    return function(nested) if isinstance(nested, Tensor) else nested


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def replaced(nested: Any, replacements: Mapping[Tensor, Tensor]) -> Any:
    """A copy of nested lists, tuples and dicts, in which some tensors are exchanged for others."""
    return map_tensors(lambda each: replacements.get(each, each), nested)


def to_tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    """The inputs of one step, from arrays [1, ...]."""
    return {name: torch.from_numpy(np.array(each[0], np.float32, order="C")) for name, each in arrays.items()}


@dataclass
class Call:
    """One call of a torch function. The values of the `keywords` are the last of the `arguments`."""

    function: Callable[..., Any]
    arguments: list[Any]
    keywords: tuple[str, ...]
    has_gradients: bool
    result: Any
    numbers: dict[int, Array] = field(default_factory=dict)
    """Where the machine code reads the Python number at each position of the arguments. These may change."""

    @property
    def name(self) -> str:
        return name_of(self.function)

    def invoke(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Call a function with these arguments, passing the same ones by keyword as this call did."""
        count = len(arguments) - len(self.keywords)
        return function(*arguments[:count], **dict(zip(self.keywords, arguments[count:], strict=True)))


class Recorder(TorchFunctionMode):
    """Runs one step in torch and notes its calls.

    Afterwards, a placeholder stands for each tensor that the step made. All other tensors in the calls, such
    as weights, are the real ones.

    Attributes:
        torch_results: What the step returned. `results` has the placeholders for it.
        draws: The shape and the generator of each draw of random numbers.
        changed: The tensors that it trained or averaged, by their role.
        before: The values of those tensors before the step.
        random_states: The state of each generator before its first draw.
        obstacle: Why the calls do not tell all that the step did, or None.
    """

    def __init__(self, step: StepFunction, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.draws: list[tuple[torch.Size, torch.Generator]] = []
        self.changed: dict[str, list[Tensor]] = {}
        self.before: dict[Tensor, Tensor] = {}
        self.random_states: dict[torch.Generator, Tensor] = {}
        self.obstacle: str | None = None
        if any(original() is not None for original in self._run(step, arrays)):
            self.obstacle = "the update keeps one of its tensors for later, other than in its metrics"

    def _run(self, step: StepFunction, arrays: Mapping[str, Array]) -> list[weakref.ref[Tensor]]:
        """Returns weak references to the tensors that the step made, which nothing should still hold."""
        inputs = to_tensors(arrays)
        self._made = set(inputs.values())
        with self:
            results = step(dict(inputs))
        placeholders = {each: each.data for each in self._made}
        del self._made
        for call in self.calls:
            for tensor in tensors_in(call.arguments):
                is_custom = isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction)
                if is_custom or (tensor.grad_fn and tensor not in placeholders):
                    self.obstacle = "the update has a backward hook or a gradient function of its own"
            call.arguments, call.result = replaced((call.arguments, call.result), placeholders)
        self.inputs, self.results = replaced((inputs, results), placeholders)
        self.placeholders = set(placeholders.values())
        self.torch_results: Results = _copied(results)
        return [weakref.ref(each) for each in placeholders]

    def free_memory(self) -> None:
        """Once the step is compiled, only the shapes of the placeholders are needed."""
        self.before.clear()
        for each in self.placeholders:
            each.data = each.new_zeros(()).expand(each.shape)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(function), kwargs or {}
        if name in NOT_RECORDED:
            return function(*args, **kwargs)
        # This copies any list, which the step may change later.
        arguments = replaced([*args, *kwargs.values()], {})
        if name in ("adam_step", "polyak_update"):
            for position, argument in enumerate(arguments):
                if tensors := [each for each in tensors_in(argument) if each not in self._made]:
                    self.changed[f"argument {position} of {name} (call {len(self.calls)})"] = tensors
                    self.before = {each: each.detach().clone() for each in tensors} | self.before
        if name in NOISE:
            generator = kwargs.get("generator") or torch.default_generator
            self.random_states.setdefault(generator, generator.get_state())
        result = function(*args, **kwargs)
        if name in NOISE:
            self.draws.append((result.shape, generator))
        self._made |= set(tensors_in(result)) - set(tensors_in(arguments))
        self.calls.append(Call(function, arguments, tuple(kwargs), torch.is_grad_enabled(), result))
        return result


class Follower(TorchFunctionMode):
    """Runs the Python code of a step, but answers its torch calls with the recorded placeholders.

    So counters, schedules, hooks and branches work as they do in torch, while the arithmetic is left to the
    machine code. If a call differs from the recorded one, torch computes the whole step after all.

    Attributes:
        torch_results: What the step returned if torch has computed it, and otherwise None.
        has_new_numbers: Whether any Python number in the calls has changed since the last step.
    """

    def __init__(self, recorded: Recorder, step: StepFunction, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self._recorded, self._arrays, self._count = recorded, arrays, 0
        self._computed: dict[Tensor, Tensor] = {}
        """The tensor that torch has computed for each placeholder. Empty for as long as the calls match."""
        self.has_new_numbers = False
        self.torch_results: Results | None = None
        references = self._references()
        with self:
            results = step(dict(recorded.inputs))
        if not self._computed and self._count == len(recorded.calls) and _same(results, recorded.results):
            results = recorded.results
            # If the step has kept a placeholder, that has to get its real numbers.
            if self._references() == references:
                return
        if not self._computed:
            self._catch_up()
        self.torch_results = _copied(results)

    def _references(self) -> int:
        return sum(map(sys.getrefcount, self._recorded.placeholders))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, calls = kwargs or {}, self._recorded.calls
        if not self._computed:
            if name_of(function) in NOT_RECORDED:
                return function(*args, **kwargs)
            if self._count < len(calls) and self._matches(calls[self._count], function, args, kwargs):
                self._count += 1
                return calls[self._count - 1].result
            self._catch_up()
        return function(*replaced(args, self._computed), **replaced(kwargs, self._computed))

    def _matches(self, call: Call, function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether this is the recorded call. Its Python numbers are passed on to the machine code."""
        arguments = (*args, *kwargs.values())
        form = (function, len(arguments), tuple(kwargs), torch.is_grad_enabled())
        if form != (call.function, len(call.arguments), call.keywords, call.has_gradients):
            return False
        for position, (new, old) in enumerate(zip(arguments, call.arguments, strict=True)):
            if new is not old and not _same(new, old):
                if position not in call.numbers or not is_number(new):
                    return False
                call.arguments[position] = call.numbers[position][:] = new
                self.has_new_numbers = True
        return True

    @torch.enable_grad()
    def _catch_up(self) -> None:
        """Compute the skipped calls in torch, and give each placeholder its numbers and its gradient."""
        recorded, computed = self._recorded, self._computed
        computed |= {recorded.inputs[name]: each for name, each in to_tensors(self._arrays).items()}
        for call in recorded.calls[: self._count]:
            with torch.set_grad_enabled(call.has_gradients):
                result = call.invoke(call.function, replaced(call.arguments, computed))
            computed |= zip(tensors_in(call.result), tensors_in(result), strict=True)
        for placeholder in recorded.placeholders.intersection(computed):
            # The two share their memory, so the copy only connects the placeholder to the gradient.
            placeholder.data = computed[placeholder].data
            placeholder.copy_(computed[placeholder])


def _copied(results: Results) -> Any:
    return map_tensors(lambda each: each.detach().clone(), results)


def _same(new: Any, old: Any) -> bool:
    """Whether two nested arguments hold equal values and the very same tensors."""
    if new is old or type(new) is not type(old) or isinstance(new, Tensor):
        return new is old
    if isinstance(new, dict):
        return _same(list(new.items()), list(old.items()))
    if isinstance(new, list | tuple):
        return len(new) == len(old) and all(map(_same, new, old))
    return bool(new == old)
