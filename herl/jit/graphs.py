"""Repeats a training step on a GPU as a CUDA graph: one launch, where torch makes hundreds."""

from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from herl.jit.python_state import PythonState


class GraphedStep:
    """The graphs of a method, one for each variant and set of shapes. Only herl's own code gets any.

    A change to the method's owner drops them, unless it is to one of the `ignored` attributes.
    """

    def __init__(self, ignored: Collection[str]) -> None:
        self._ignored, self._graphs = ignored, dict[Hashable, Any]()
        self._state: PythonState | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphedStep, (self._ignored,)

    def run(self, owner: Any, step: Callable[..., Any], variant: Hashable, *arguments: Any) -> Any:
        """`step(*arguments)`, with their arrays as float32 on the GPU. It draws from `owner.generator`."""
        if self._state is None or self._state.has_changed():
            self._state, self._graphs = PythonState(owner, self._ignored), {}
        if not self._state.is_all_herls:
            return step(*arguments)
        leaves, tree = tree_flatten(arguments)
        arrays = ((at, each) for at, each in enumerate(leaves) if isinstance(each, np.ndarray))
        given = {at: torch.as_tensor(each) for at, each in arrays if each.dtype.kind != "U"}
        key = variant, *(each.shape for each in given.values()), *map(Tensor.data_ptr, self._state.tensors)
        if self._graphs.get(key):
            graph, inputs, outputs = self._graphs[key]
            for at, each in given.items():
                inputs[at].copy_(each, non_blocking=True)
            graph.replay()
            return tree_map(torch.clone, outputs)
        inputs = {at: each.to("cuda", torch.float32) for at, each in given.items()}
        arguments = tree_unflatten([inputs.get(at, each) for at, each in enumerate(leaves)], tree)
        # This also sets up all that torch creates on first use, which a capture may not do.
        results = tree_map(Tensor.detach, step(*arguments))
        # A capture costs several steps, so it waits until a variant has come twice.
        is_known, self._graphs[key] = key in self._graphs, None
        if is_known:
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(owner.generator)
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graphs[key] = graph, inputs, tree_map(Tensor.detach, step(*arguments))
        return results
