"""An agent's state in a form that is stored without pickle, and sent between processes."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only


def to_arrays(state: Any) -> Any:
    """A copy of nested dicts and lists in which each tensor has become {"tensor": array}."""
    return tree_map_only(torch.Tensor, lambda each: {"tensor": each.detach().cpu().numpy().copy()}, state)


def from_arrays(state: Any) -> Any:
    """The inverse of `to_arrays`."""
    return tree_map_only(_is_stored, lambda each: torch.tensor(each["tensor"]), state, is_leaf=_is_stored)


def _is_stored(state: Any) -> bool:
    return isinstance(state, dict) and state.keys() == {"tensor"}
