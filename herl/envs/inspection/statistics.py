"""The statistics that probing and the recipe need. None of them depends on the units of its data."""

from collections.abc import Callable

import numpy as np

from herl.core.types import Array

MOST_ROWS = 600
"""The most rows that a kernel model is fitted to. Its cost grows with their cube."""


def length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (length(vectors)[..., None] + np.finfo(float).tiny))


def ranks(values: Array) -> Array:
    """[N, D] how many numbers of its column are smaller than each."""
    return np.array([np.searchsorted(np.sort(each), each) for each in values.T]).reshape(-1, len(values)).T


def spread(values: Array) -> Array:
    """[D] each column's standard deviation, or infinity for a constant, so that dividing by it gives 0."""
    std = values.std(0)
    return np.where(std > 1e-9 * np.abs(values).max(0), std, np.inf)


def standardized(values: Array) -> Array:
    return (values - values.mean(0)) / spread(values)


def correlation(first: Array, second: Array) -> Array:
    """[D, E] between the columns of [N, D] and [N, E]."""
    return standardized(first).T @ standardized(second) / len(first)


def best_threshold(inside: Array, outside: Array) -> float:
    """The value that leaves the fewest of `inside` [N] above it and of `outside` [M] below it.

    People choose round tolerances, so it has as few digits as the data allow.
    """
    levels = np.unique(np.concatenate([inside, outside]))
    below = [np.searchsorted(np.sort(each), levels, "right") for each in (inside, outside)]
    errors = below[1] - below[0]
    best = np.flatnonzero(errors == errors.min())
    place = best[len(best) // 2]
    low, high = levels[place], levels[min(place + 1, len(levels) - 1)]
    middle = float(low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 5))
    return next((each for each in rounded if low <= each < high and abs(each - middle) < middle / 20), middle)


def is_linear(values: Array, sources: Array, precision: float) -> bool:
    """Whether the values [N, E] are a linear function of the sources [N, D], up to an absolute precision."""
    values, sources = values - values.mean(0), standardized(sources)
    error = values - sources @ np.linalg.lstsq(sources, values, rcond=1e-6)[0]
    return bool((error.std(0) <= 1e-3 * values.std(0) + precision).all())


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
    """The mean error of kernel models in two-fold cross-validation. `half` [N] marks one of the folds."""
    errors = [fit_kernel(inputs[at], outputs[at])(inputs[~at]) - outputs[~at] for at in (half, ~half)]
    return float(np.abs(np.concatenate(errors)).mean())
