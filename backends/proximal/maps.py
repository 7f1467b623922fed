"""Affine maps of the unknowns, as flat real vectors: a choice of entries, data matrices, or compiled functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from plainopt.dsl.calculus.derivatives import flat_gradient
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.core.matrix import BLOCK_ENTRIES, Array, Matrix, Sparse, add_up, is_sparse, rows_at_once
from plainopt.dsl.core.program import Workspace, overlaid
from plainopt.dsl.core.tree import Node, Rewriter, unknown
from plainopt.dsl.core.values import Values, dense

Factor = Any  # One number, or one for each row.

FILLED = 0.1  # A matrix with this share of its entries is multiplied faster as a dense one.
PROBES = 8


def is_one(factor: Factor) -> bool:
    return isinstance(factor, float) and factor == 1


def times(factor: Factor, vector: Array) -> Array:
    return vector if is_one(factor) else factor * vector


class Map:
    """x ↦ L x + offset. What `times` and `transposed` return may be their argument or a buffer: never write to it."""

    height: int
    width: int
    offset: Factor = 0.0

    def __call__(self, x: Array) -> Array:
        return self.times(x) + self.offset if np.ndim(self.offset) or self.offset else self.times(x)

    def times(self, x: Array) -> Array:
        raise NotImplementedError

    def transposed(self, y: Array) -> Array:
        raise NotImplementedError

    def squares(self, weights: Factor) -> Array:
        """The diagonal of LᵀWL. Here an estimate, from random signs."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, self.height))
        return np.asarray(sum(self.transposed(np.sqrt(weights) * row) ** 2 for row in signs) / PROBES)

    def restricted(self, chosen: Array) -> Map:
        """The linear map of these unknowns, which are in order."""
        return Embedded(self, chosen)

    def explicit(self) -> Blocks:
        raise NotImplementedError


class Embedded(Map):
    def __init__(self, whole: Map, chosen: Array) -> None:
        self.whole, self.chosen, self.height, self.width = whole, chosen, whole.height, len(chosen)
        self._x = np.zeros(whole.width)

    def times(self, x: Array) -> Array:
        self._x[self.chosen] = x
        return self.whole.times(self._x)

    def transposed(self, y: Array) -> Array:
        return self.whole.transposed(y)[self.chosen]


class Choice(Map):
    """Each row is one unknown, times a factor."""

    def __init__(self, index: slice | Array, scale: Factor, width: int) -> None:
        self.index, self.scale, self.width = index, scale, width
        self.height = index.stop - index.start if isinstance(index, slice) else len(index)

    @property
    def positions(self) -> Array:
        return np.arange(self.index.start, self.index.stop) if isinstance(self.index, slice) else self.index

    def times(self, x: Array) -> Array:
        return times(self.scale, x[self.index])

    def gathered(self, rows: Factor) -> Array:
        """For each unknown, the sum over its rows."""
        if not isinstance(self.index, slice):
            return add_up(self.index, np.broadcast_to(rows, self.height), self.width)
        if np.shape(rows) == (self.width,):
            return rows  # type: ignore[no-any-return]
        whole = np.zeros(self.width)
        whole[self.index] = rows
        return whole

    def transposed(self, y: Array) -> Array:
        return self.gathered(times(self.scale, y))

    def squares(self, weights: Factor) -> Array:
        return self.gathered(weights * self.scale**2)

    def explicit(self) -> Blocks:
        from scipy.sparse import csr_array

        entries = np.broadcast_to(self.scale, self.height), self.positions, np.arange(self.height + 1)
        return Blocks([Block(csr_array(entries, (self.height, self.width), copy=True), 0)], self.height, self.width)


class Block(NamedTuple):
    """`diag(scale) @ array`, in the columns from `first` on. The array, dense or sparse, may be the caller's own."""

    array: Any
    first: int
    scale: Factor = 1.0

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + self.array.shape[1])


class Blocks(Map):
    """A sum of blocks. Those that are a solve's own data are multiplied by its `values`."""

    def __init__(self, blocks: Sequence[Block], height: int, width: int, values: Values | None = None) -> None:
        self.blocks, self.height, self.width, self._values = blocks, height, width, values
        self.stored = sum(block.array.size for block in blocks)
        self.is_dense = self.stored >= FILLED * height * width
        self._turned = [block.array.T for block in blocks]

    @staticmethod
    def of(matrix: Matrix) -> Blocks:
        blocks, loose = [], Matrix(matrix.height, matrix.width, matrix.entries, [])
        for panel in matrix.panels:
            if (np.diff(panel.columns) == 1).all() and len(panel.columns):
                blocks.append(Block(panel.array, int(panel.columns[0]), 1.0 if panel.scale is None else panel.scale))
            else:
                loose.panels = [*loose.panels, panel]
        if loose.stored and (array := loose.sparse()).nnz:
            array = array[:, (first := int(array.indices.min())) : array.indices.max() + 1]
            blocks.append(Block(array.toarray() if array.nnz > 3 * FILLED * np.prod(array.shape) else array, first))
        return Blocks(blocks, matrix.height, matrix.width)

    def explicit(self) -> Blocks:
        return self

    def times(self, x: Array) -> Array:
        parts = [times(block.scale, self._product(block.array, x[block.columns])) for block in self.blocks]
        return sum(parts[1:], parts[0]) if parts else np.zeros(self.height)

    def transposed(self, y: Array) -> Array:
        if len(self.blocks) == 1 and (whole := self._turned[0]).shape[0] == self.width:
            return self._product(whole, times(self.blocks[0].scale, y))
        result = np.zeros(self.width)
        for block, turned in zip(self.blocks, self._turned):
            result[block.columns] += self._product(turned, times(block.scale, y))
        return result

    def _product(self, array: Array, vector: Array) -> Array:
        return self._values.times(array, vector) if self._values and type(array) is np.ndarray else array @ vector

    def squares(self, weights: Factor, stride: int = 1) -> Array:
        """Of a dense block, from each `stride`-th row."""
        result = np.zeros(self.width)
        for block in self.blocks:
            array, rows = block.array, np.broadcast_to(weights * block.scale**2, self.height)
            if is_sparse(array):
                result[block.columns] += array.power(2).T @ rows
                continue
            if np.ndim(weights) == np.ndim(block.scale) == 0 and stride == 1 and array.flags.f_contiguous:
                result[block.columns] += rows[0] * np.vecdot(array.T, array.T)
                continue
            step = stride * max(BLOCK_ENTRIES // array.shape[1], 1)
            for part in (slice(first, first + step, stride) for first in range(0, self.height, step)):
                result[block.columns] += (stride * rows[part]).astype(array.dtype) @ np.square(array[part])
        return result

    @cached_property
    def single(self) -> Blocks:
        """In single precision, which is twice as fast and enough for a step, if the data are large and dense."""
        if self.stored < BLOCK_ENTRIES / 2 or any(is_sparse(block.array) for block in self.blocks):
            return self
        return _Single([b._replace(array=b.array.astype(np.float32)) for b in self.blocks], self.height, self.width)

    @cached_property
    def _by_columns(self) -> list[Any]:
        return [block.array.tocsc() if is_sparse(block.array) else block.array for block in self.blocks]

    def restricted(self, chosen: Array) -> Blocks:
        blocks = []
        for block, array in zip(self.blocks, self._by_columns):
            first, stop = np.searchsorted(chosen, (block.first, block.columns.stop)).tolist()
            if 0 < stop - first < array.shape[1]:
                own = chosen[first:stop] - block.first
                array = array[:, own] if is_sparse(array) or not array.flags.c_contiguous else array.take(own, 1)
            blocks += [Block(array, first, block.scale)] * (stop > first)
        return Blocks(blocks, self.height, len(chosen))

    def dense(self, rows: slice = slice(None), factor: Factor = 1.0, out: Array | None = None) -> Array:
        """Those rows, each times its factor."""
        count = len(range(*rows.indices(self.height)))
        out = np.empty((count, self.width)) if out is None else out[:count]
        filled = 0
        for block in sorted(self.blocks, key=lambda block: block.first):
            scale = np.broadcast_to(factor * block.scale, self.height)[rows, None]
            out[:, filled : block.columns.stop if block.first < filled else block.first] = 0
            if block.first < filled:
                out[:, block.columns] += dense(block.array[rows]) * scale
            else:
                np.multiply(dense(block.array[rows]), scale, out=out[:, block.columns])
            filled = max(filled, block.columns.stop)
        out[:, filled:] = 0
        return out

    def sparse(self) -> Sparse:
        from scipy import sparse

        whole = sparse.csr_array((self.height, self.width))
        for block in self.blocks:
            own = sparse.diags_array(np.broadcast_to(block.scale, self.height)) @ sparse.csr_array(block.array)
            whole = whole + sparse.csr_array((own.data, own.indices + block.first, own.indptr), whole.shape)
        return whole

    @cached_property
    def _matrix(self) -> Sparse:
        return self.sparse()

    @cached_property
    def _chunk(self) -> Array:
        return np.empty((min(rows_at_once(self.width), self.height), self.width))

    def gram(self, weights: Factor) -> Array:
        """LᵀWL."""
        if not self.is_dense:
            return np.asarray((self._matrix.T.multiply(weights) @ self._matrix).toarray())
        result, roots, count = np.zeros((self.width, self.width)), np.sqrt(weights), len(self._chunk)
        for first in range(0, self.height, count):
            rows = self.dense(slice(first, first + count), roots, self._chunk)
            result += rows.T @ rows
        return result


class _Single(Blocks):
    def _product(self, array: Array, vector: Array) -> Array:
        return (array @ vector.astype(np.float32)).astype(float)


class Function(Map):
    """A linear node, which is never a matrix unless that is asked for. A complex entry is two rows."""

    def __init__(self, node: Node, layout: Layout, values: Values, *, is_complex: bool) -> None:
        self.node, self.layout, self.values, self.dtype = node, layout, values, complex if is_complex else float
        self.height, self.width = node.size * (1 + is_complex), layout.size

    @cached_property
    def _forward(self) -> Workspace:
        return Workspace(self.layout.compile([self.node]), self.values)

    @cached_property
    def _backward(self) -> tuple[Workspace, Array]:
        y = unknown(self.node.shape, self.dtype is complex)
        adjoint = flat_gradient({self.node: y}, self.layout.variables)
        work = Workspace(Layout([y]).compile([adjoint], rewrite=Rewriter(overlaid)), self.values)
        work.buffers[y] = np.zeros(y.shape, self.dtype)
        return work, work.buffers[y].reshape(-1).view(float)

    def times(self, x: Array) -> Array:
        self._forward.x[:] = x
        return np.ascontiguousarray(self._forward.run()[0], self.dtype).reshape(-1).view(float)

    def transposed(self, y: Array) -> Array:
        work, given = self._backward
        given[:] = y
        return work.run()[0]

    def explicit(self) -> Blocks:
        (matrix,) = Jacobians(self.layout, self.values)([self.node])
        if self.dtype is complex:
            rows = 2 * np.arange(matrix.height)
            matrix = Matrix.sum(
                [matrix.map(f).scatter(rows + k, self.height) for k, f in enumerate((np.real, np.imag))]
            )
        return Blocks.of(matrix)
