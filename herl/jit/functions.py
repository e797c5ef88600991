"""Elementwise functions of vectors. They are accurate to a few units in the last place, and keep NaN."""

import math
from collections.abc import Sequence

from herl.jit.builder import Vector, select


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The sum of coefficients[n] * x^n, by Horner's rule."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


def exp(x: Vector) -> Vector:
    """2^n exp(x - n log 2) for the nearest whole n. It stays above 1e-38, and overflows from 88.4 on."""
    x = x.maximum(-87).minimum(89)
    # Adding 1.5 * 2^23 rounds to a whole number, and leaves n + 127, the exponent of 2^n, in the lowest bits.
    rounder = 1.5 * 2**23 + 127
    biased = x.multiply_add(1 / math.log(2), rounder)
    whole = biased - rounder
    # The first part of log 2 is so short that its product with n is exact.
    rest = whole.multiply_add(355 / 512 - math.log(2), whole.multiply_add(-355 / 512, x))
    return _polynomial(rest, [1 / math.factorial(n) for n in range(8)]) * biased.shift_bits(23)


def tanh(x: Vector) -> Vector:
    series = x * _polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925])
    return select(abs(x) < 0.35, series, 1 - 2 / (exp(2 * x) + 1))


def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(-1 * x))


def relu(x: Vector) -> Vector:
    return select(x < 0, x.like(0), x)


def softplus(x: Vector) -> Vector:
    """relu(x) + log(1 + t), with t = exp(-|x|) and log(1 + t) = 2 atanh(t / (2 + t))."""
    small = exp(-1 * abs(x))
    ratio = small / (2 + small)
    return relu(x) + ratio * _polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(7)])


def identity(x: Vector) -> Vector:
    return x


def less(left: Vector, right: Vector) -> Vector:
    """1 or 0"""
    return select(left < right, left.like(1), 0)


def at_most(left: Vector, right: Vector) -> Vector:
    return select(left <= right, left.like(1), 0)


def only_where(values: Vector, condition: Vector) -> Vector:
    """The values where the condition is above 0, and 0 elsewhere, even in place of a NaN."""
    return select(condition > 0, values, 0)
