"""Records the torch calls that a step makes, and checks at later steps that it makes the same ones."""

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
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
        noise: The random numbers that it drew.
        changed: The tensors that it trained or averaged, by their role.
        before: Their values before the step, by their ids.
        obstacle: Why the calls do not tell all that the step did, or None.
    """

    def __init__(self, step: StepFunction, arrays: Mapping[str, Array]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.noise: list[Array] = []
        self.changed: dict[str, list[Tensor]] = {}
        self.before: dict[int, Tensor] = {}
        self.obstacle: str | None = None
        if any(original() is not None for original in self._run(step, arrays)):
            self.obstacle = "the update keeps one of its tensors for later, other than in its metrics"

    def _run(self, step: StepFunction, arrays: Mapping[str, Array]) -> list[weakref.ref[Tensor]]:
        """Returns weak references to the tensors that the step made, which nothing should still hold."""
        inputs = to_tensors(arrays)
        made = self._made = {id(each): each for each in inputs.values()}
        with self:
            results = step(dict(inputs))
        del self._made
        for tensor in tensors_in([call.arguments for call in self.calls]):
            is_custom = isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction)
            if is_custom or (tensor.grad_fn and id(tensor) not in made):
                self.obstacle = "the update has a backward hook or a gradient function of its own"
        self.placeholders = {key: each.data for key, each in made.items()}
        swapped = partial(map_tensors, lambda each: self.placeholders.get(id(each), each))
        for call in self.calls:
            call.arguments, call.result = swapped(call.arguments), swapped(call.result)
        self.inputs, self.results = swapped(inputs), swapped(results)
        self.torch_results: Results = _copied(results)
        return [weakref.ref(each) for each in made.values()]

    def free_memory(self) -> None:
        """Once the step is compiled, only the shapes of the placeholders are needed."""
        self.before.clear()
        for each in self.placeholders.values():
            each.data = each.new_zeros(()).expand(each.shape)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(function), kwargs or {}
        if name in NOT_RECORDED:
            return function(*args, **kwargs)
        # This copies any list, which the step may change later.
        arguments = map_tensors(lambda each: each, [*args, *kwargs.values()])
        if name in ("adam_step", "polyak_update"):
            for position, argument in enumerate(arguments):
                if tensors := [each for each in tensors_in(argument) if id(each) not in self._made]:
                    self.changed[f"argument {position} of {name} (call {len(self.calls)})"] = tensors
                    self.before = {id(each): each.detach().clone() for each in tensors} | self.before
        result = function(*args, **kwargs)
        given = set(map(id, tensors_in(arguments)))
        self._made |= {id(each): each for each in tensors_in(result) if id(each) not in given}
        if name in NOISE:
            self.noise.append(result.numpy().copy())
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
        self._recorded, self._arrays, self._count, self._is_following = recorded, arrays, 0, True
        self.has_new_numbers = False
        self.torch_results: Results | None = None
        references = self._references()
        with self:
            results = step(dict(recorded.inputs))
        if self._is_following and self._count == len(recorded.calls) and _same(results, recorded.results):
            results = recorded.results
            # If the step has kept a placeholder, that has to get its real numbers.
            if self._references() == references:
                return
        self._catch_up()
        self.torch_results = _copied(results)

    def _references(self) -> int:
        return sum(map(sys.getrefcount, self._recorded.placeholders.values()))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, calls = kwargs or {}, self._recorded.calls
        if self._is_following and name_of(function) not in NOT_RECORDED:
            if self._count < len(calls) and self._matches(calls[self._count], function, args, kwargs):
                self._count += 1
                return calls[self._count - 1].result
            self._catch_up()
        return function(*args, **kwargs)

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

    def _catch_up(self) -> None:
        """Compute the skipped calls in torch, which gives each placeholder its numbers and its gradient."""
        if not self._is_following:
            return
        self._is_following = False
        _fill(self._recorded.inputs, to_tensors(self._arrays))
        for call in self._recorded.calls[: self._count]:
            with torch.set_grad_enabled(call.has_gradients):
                _fill(call.result, call.invoke(call.function, call.arguments))


def _fill(placeholders: Any, values: Any) -> None:
    for placeholder, value in zip(tensors_in(placeholders), tensors_in(values), strict=True):
        if value is not placeholder:
            placeholder.data = value.new_empty(value.shape)
            placeholder.copy_(value)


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
