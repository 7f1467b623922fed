"""Lanczos's process, with each new direction made orthogonal to all before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from plainopt.dsl.core.matrix import Array


class Span(NamedTuple):
    """An orthonormal basis as rows, its images, the matrix in that basis, and the direction that would come next."""

    basis: Array
    images: Array
    projected: Array
    ahead: Array
    is_invariant: bool  # `ahead` is then drawn at random from outside the span.


def spans(times: Callable[[Array], Array], vector: Array, most: int) -> Iterator[Span]:
    """Of a symmetric map, each with one direction more than the last."""
    n = len(vector)
    basis, images, projected = np.empty((most, n)), np.empty((most, n)), np.empty((most, most))
    for k in range(1, most + 1):
        basis[k - 1] = vector / math.sqrt(vector @ vector)
        image = images[k - 1] = times(basis[k - 1])
        known = basis[:k]
        projected[k - 1, :k] = projected[:k, k - 1] = known @ image
        vector = image - projected[k - 1, :k] @ known
        if is_invariant := not vector @ vector > 1e-24 * (image @ image):
            vector = np.random.default_rng(k).standard_normal(n)
            vector -= (known @ vector) @ known
        vector -= (known @ vector) @ known
        yield Span(known, images[:k], projected[:k, :k], vector, is_invariant)
