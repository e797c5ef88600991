"""An agent's state in a form that is stored without pickle, and sent between processes."""

from typing import Any

import torch


def to_arrays(state: Any) -> Any:
    """A copy of nested dicts and lists in which each tensor has become {"tensor": array}."""
    if isinstance(state, torch.Tensor):
        return {"tensor": state.detach().cpu().numpy().copy()}
    return _map(to_arrays, state)


def from_arrays(state: Any) -> Any:
    """The inverse of `to_arrays`."""
    if isinstance(state, dict) and state.keys() == {"tensor"}:
        return torch.tensor(state["tensor"])
    return _map(from_arrays, state)


def _map(function: Any, state: Any) -> Any:
    if isinstance(state, dict):
        return {key: function(value) for key, value in state.items()}
    return type(state)(map(function, state)) if type(state) in (list, tuple) else state
