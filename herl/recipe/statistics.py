"""The little statistics that measuring a task needs. None depends on the units of its data."""

from collections.abc import Callable

import numpy as np

from herl.core.types import Array

MOST_ROWS = 600
"""A kernel model's cost grows with the cube of this."""


def length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (length(vectors)[..., None] + np.finfo(float).tiny))


def ranks(values: Array) -> Array:
    """[N, D] how many numbers of its column are smaller than each."""
    return np.stack([np.searchsorted(np.sort(each), each) for each in values.T], axis=1)


def spread(values: Array) -> Array:
    """[D] the std of each column, and infinity for a constant, so that dividing by it gives 0."""
    std = values.std(0)
    return np.where(std > 1e-9 * np.abs(values).max(0), std, np.inf)


def standardized(values: Array) -> Array:
    return (values - values.mean(0)) / spread(values)


def correlation(first: Array, second: Array) -> Array:
    """[D, E] between the columns of [N, D] and [N, E]."""
    return standardized(first).T @ standardized(second) / len(first)


def fit_linear(inputs: Array, outputs: Array) -> tuple[Array, Array]:
    """The weights [D, E] and intercept [E] of a lightly regularized least-squares fit."""
    scaled = standardized(inputs)
    gram = scaled.T @ scaled + 1e-3 * len(scaled) * np.eye(scaled.shape[1])
    weights = np.linalg.solve(gram, scaled.T @ outputs) / spread(inputs)[:, None]
    return weights, outputs.mean(0) - inputs.mean(0) @ weights


def fit_kernel(inputs: Array, outputs: Array) -> Callable[[Array], Array]:
    """Kernel ridge regression from [N, D] to [N, E], with the sum of a linear and a Gaussian kernel."""
    stride = -(-len(inputs) // MOST_ROWS)
    centre, scale, level = inputs.mean(0), spread(inputs) * inputs.shape[1] ** 0.5, outputs.mean(0)
    known = (inputs[::stride] - centre) / scale

    def kernel(points: Array) -> Array:
        products = points @ known.T
        squares = np.square(points).sum(1)[:, None] + np.square(known).sum(1) - 2 * products
        return np.asarray(5 * products + np.exp(-squares))

    weights = np.linalg.solve(kernel(known) + 0.3 * np.eye(len(known)), outputs[::stride] - level)
    return lambda points: kernel((points - centre) / scale) @ weights + level


def cross_error(inputs: Array, outputs: Array, half: Array) -> float:
    """The mean error of kernel models that learn from the rows `half` [N] or the rest, on the others."""
    errors = [fit_kernel(inputs[at], outputs[at])(inputs[~at]) - outputs[~at] for at in (half, ~half)]
    return float(np.abs(np.concatenate(errors)).mean())
