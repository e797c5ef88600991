"""Records the torch calls that a step makes."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from herl.core import Array

Results = tuple[Tensor, dict[str, Tensor]]
StepFunction = Callable[[Any, dict[Any, Tensor]], Results]
"""Takes the variant of the step and its named inputs. Returns a result [B] and named metrics."""
NOT_RECORDED = {"shape", "size", "len", "ndim", "dim", "numel", "dtype", "device", "set_grad_enabled"}
"""The calls that neither read nor change the numbers in a tensor."""


class NotCompilableError(Exception):
    """The step does something that the engine cannot repeat. The message says what."""


def require_support(condition: object, reason: str) -> None:
    if not condition:
        raise NotCompilableError(reason)


def tensors_in(nested: Any) -> list[Tensor]:
    """The tensors in nested lists and tuples."""
    return [each for each in tree_leaves(nested) if isinstance(each, Tensor)]


class Call(NamedTuple):
    """One call of a torch function, method, operator or attribute. Its name has no outer underscores."""

    name: str
    function: Callable[..., Any]
    arguments: list[Any]
    keywords: dict[str, Any]
    has_gradients: bool
    result: Any


class Recorder(TorchFunctionMode):
    """Runs one step in torch, on arrays [1, ...], and notes its calls.

    Attributes:
        made: The step's inputs and the tensors that it computed, unlike stored ones such as weights.
        changed: The tensors that it trained or averaged, by their role.
        before: The values of those tensors before the step.
    """

    def __init__(self, step: StepFunction, variant: Hashable, arrays: Mapping[Any, Array]) -> None:
        super().__init__()
        self.inputs = {name: torch.from_numpy(np.array(each[0], np.float32)) for name, each in arrays.items()}
        self.made = set(self.inputs.values())
        self.calls: list[Call] = []
        self.changed: dict[str, list[Tensor]] = {}
        self.before: dict[Tensor, Tensor] = {}
        self._random_states: dict[torch.Generator, Tensor] = {}
        with torch.enable_grad(), self:
            self.results = step(variant, self.inputs)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__.strip("_")
        kwargs = kwargs or {}
        if name in ("adam_step", "polyak_update"):
            for position, argument in enumerate(args):
                if tensors := [each for each in tensors_in(argument) if each not in self.made]:
                    self.changed[f"argument {position} of {name} (call {len(self.calls)})"] = tensors
                    self.before = {each: each.detach().clone() for each in tensors} | self.before
        if generator := kwargs.get("generator"):
            self._random_states.setdefault(generator, generator.get_state())
        result = function(*args, **kwargs)
        if name not in NOT_RECORDED:
            # The step may change a list later.
            arguments = [list(each) if isinstance(each, list) else each for each in args]
            self.made |= set(tensors_in(result)) - set(tensors_in(args))
            self.calls.append(Call(name, function, arguments, kwargs, torch.is_grad_enabled(), result))
        return result

    def changes(self, result: Tensor) -> dict[str, Array]:
        """A step's result, and how each group of tensors differs now from before the step."""
        groups = {"the result": [result.detach()]}
        for role, group in self.changed.items():
            groups[role] = [each.data - self.before[each] for each in group]
        return {role: torch.cat([*map(torch.flatten, group)]).numpy() for role, group in groups.items()}

    def undo(self) -> None:
        """Put the tensors and the random generators back to where they were before the step."""
        for tensor, values in self.before.items():
            tensor.data.copy_(values)
        for generator, state in self._random_states.items():
            generator.set_state(state)
