"""The statistics that probing and the recipe need. None of them depends on the units of its data."""

import numpy as np

from herl.core import Array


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
