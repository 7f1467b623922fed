"""The curvature of the smooth pieces in some of the unknowns: by products at first, as a matrix once that pays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plainopt.backends.numerics.functions import LARGEST_DENSE
from plainopt.backends.proximal.maps import Blocks, Factor, Map
from plainopt.backends.proximal.pieces import Local
from plainopt.dsl.core.matrix import Array

COLUMNS_A_PRODUCT = 20  # Forming this many columns of a Gram matrix takes as long as one product.
FEWEST_PRODUCTS = 12
SAMPLED_ROWS, ALIKE = 128, 4
RANGE = 1e14


class Bent(NamedTuple):
    """A piece's curvature along a map: `weights` on its rows, or through `coupled` if that is no diagonal."""

    map: Map
    weights: Factor
    coupled: Local | None


class Hessian:
    def __init__(self, parts: Sequence[Bent], diagonal: Array, guess: Array | None) -> None:
        """`diagonal` is added to the parts'. `guess` stands for the diagonal of those that are no data matrices."""
        self.parts, self.added, self.guess, self.n = parts, diagonal, guess, len(diagonal)
        self._quick = parts
        self.matrix: Array | None = None
        self._has_added = bool(diagonal.any())

    @cached_property
    def price(self) -> float:
        """That of the matrix and its factorisation, in products."""
        if self.n > LARGEST_DENSE:
            return np.inf
        stored = sum(part.map.stored if isinstance(part.map, Blocks) else 50 * part.map.height for part in self.parts)
        forming = self.n / COLUMNS_A_PRODUCT if all(map(_has_gram, self.parts)) else self.n
        return FEWEST_PRODUCTS + forming + self.n**3 / (30 * (stored + 1e5))

    def times(self, vector: Array) -> Array:
        if self.matrix is not None:
            return self.matrix @ vector
        result = self.added * vector if self._has_added or not self.parts else None
        for part in self._quick:
            result = _product(part, vector).copy() if result is None else result + _product(part, vector)
        return result  # type: ignore[return-value]

    def use_single_precision(self, diagonal: Array) -> None:
        """Should it not suffice, the matrix is formed, in double precision."""
        if self.price < np.inf:
            self._quick = [part._replace(map=quickly(part.map, diagonal)) for part in self.parts]

    def diagonal(self, *, roughly: bool = False) -> Array:
        if self.matrix is not None:
            return self.matrix.diagonal()
        result = self.added if self.guess is None else self.added + self.guess
        for part in self.parts:
            if isinstance(part.map, Blocks):
                sampled = part.map.squares(part.weights, max(part.map.height // SAMPLED_ROWS, 1) if roughly else 1)
                if roughly and sampled.max() < ALIKE * sampled.min():  # The sample's noise would spoil the scaling.
                    sampled = np.full(self.n, sampled.mean())
                result = result + (sampled if not roughly or sampled.all() else part.map.squares(part.weights))
        return result

    def assembled(self) -> Array:
        if self.matrix is None:
            matrix = np.diag(self.added)
            for part in self.parts:
                if isinstance(part.map, Blocks) and _has_gram(part):
                    matrix += part.map.gram(part.weights)
                else:
                    for row, unit in zip(matrix, np.eye(self.n)):
                        row += _product(part, unit)
            self.matrix = matrix
        return self.matrix


def quickly(own: Map, diagonal: Array) -> Map:
    """In single precision, if a Hessian with this diagonal shows the data to be well within its range."""
    return own.single if isinstance(own, Blocks) and diagonal.min() > 1 / RANGE and diagonal.max() < RANGE else own


def _has_gram(part: Bent) -> bool:
    return isinstance(part.map, Blocks) and part.coupled is None


def _product(part: Bent, vector: Array) -> Array:
    moved = part.map.times(vector)
    return part.map.transposed(part.coupled.times(moved) if part.coupled else part.weights * moved)
