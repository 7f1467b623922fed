"""The derivative of an array by the flat vector of unknowns, as a sum of sparse and dense parts.

Row k belongs to entry k of the array, in row-major order. The unknowns are real; the entries may be complex.
A dense data matrix stays the caller's own array, with any row scaling kept beside it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plainopt.dsl.core.limits import require_room

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # A scipy.sparse array. SciPy is imported only by models that need it.

DERIVATIVES = "The coefficients of this"
MOST_PARTS = 16  # More sparse parts than this are joined, so that a long sum costs linear time.
BLOCK_ENTRIES = 2**17
BLOCK_ROWS = 8192  # Rows that are worked on at once: a few dozen such vectors stay in the processor's cache.


def is_sparse(value: object) -> bool:
    return hasattr(value, "tocsr")


def rows_at_once(width: int) -> int:
    """Of a dense matrix: so few that they stay in the cache, unless adding up their squares would then cost more."""
    return max(min(BLOCK_ENTRIES // max(width, 1), BLOCK_ROWS), 2 * width)


def inner(a: Array, b: Array) -> Any:
    """Of vectors. For long ones BLAS would wake its threads, which then spin beside work that has no use for them."""
    return a.dot(b) if len(a) <= 10_000 else np.einsum("i,i", a, b)


def add_up(index: Array, values: Array, length: int) -> Array:
    """The sum of the values at each index."""
    if values.dtype.kind == "c":
        return np.bincount(index, values.real, length) + 1j * np.bincount(index, values.imag, length)
    return np.bincount(index, values, length).astype(float, copy=False)


def runs(starts: Array, counts: Array) -> tuple[Array, Array]:
    """For the ranges `start … start + count`, one after another: which range, and each member."""
    require_room(counts.sum(), DERIVATIVES)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - (np.cumsum(counts) - counts))[owner]


class Entries(NamedTuple):
    """Triples, of which repeated ones add up. `rows` is None where entry k is in row k."""

    rows: Array | None
    columns: Array
    values: Array

    def row_indices(self) -> Array:
        return np.arange(len(self.columns)) if self.rows is None else self.rows


class Panel(NamedTuple):
    """`diag(scale) @ array`, standing in the given columns, which are distinct."""

    array: Array
    columns: Array
    scale: Array | None = None

    def scaled(self, rows: slice | Array = slice(None)) -> Array:
        return self.array[rows] if self.scale is None else self.array[rows] * self.scale[rows, None]


class Matrix:
    __slots__ = ("_compressed", "entries", "height", "panels", "width")

    def __init__(self, height: int, width: int, entries: Sequence[Entries] = (), panels: Sequence[Panel] = ()) -> None:
        self.height, self.width, self.entries, self.panels = height, width, entries, panels
        self._compressed: tuple[Array, Array, Array] | None = None

    @staticmethod
    def identity(first: int, height: int, width: int) -> Matrix:
        return Matrix(height, width, [Entries(None, np.arange(first, first + height), np.ones(height))])

    @staticmethod
    def sum(terms: Sequence[Matrix]) -> Matrix:
        if len(terms) == 1:
            return terms[0]
        height, width = terms[0].height, terms[0].width
        entries: dict[tuple[int, int], Entries] = {}
        panels: dict[tuple[int, int], Panel] = {}
        for term in terms:
            for part in term.entries:
                key = id(part.rows), id(part.columns)
                entries[key] = part._replace(values=entries[key].values + part.values) if key in entries else part
            for panel in term.panels:
                key = id(panel.array), id(panel.columns)
                if key in panels:
                    first, second = (np.ones(height) if p.scale is None else p.scale for p in (panels[key], panel))
                    panel = panel._replace(scale=first + second)
                panels[key] = panel
        total = Matrix(height, width, list(entries.values()), list(panels.values()))
        if len(entries) > MOST_PARTS:
            total.entries = [_joined(total.entries)]
            if len(total.entries[0].columns) > height * width:  # A recurrence would double its repeats at each step.
                total.entries = [_merged(total.entries[0], width)]
        if len(panels) > MOST_PARTS and sum(len(panel.columns) for panel in total.panels) > width:
            total.panels = [Panel(Matrix(height, width, (), total.panels).dense(), np.arange(width))]
        return total

    @staticmethod
    def stack(blocks: Sequence[Matrix], width: int) -> Matrix:
        """One below another."""
        if len(blocks) == 1:
            return blocks[0]
        first, parts = 0, []
        for block in blocks:
            parts += [Entries(part.row_indices() + first, part.columns, part.values) for part in block.all_entries()]
            first += block.height
        return Matrix(first, width, [_joined(parts)] if parts else [])

    def scale(self, factor: Array | float) -> Matrix:
        """Each row times its factor, or all times the same."""
        rowwise = isinstance(factor, np.ndarray) and factor.ndim == 1
        entries = [
            Entries(rows, columns, values * (factor[rows] if rowwise and rows is not None else factor))  # type: ignore[index]
            for rows, columns, values in self.entries
        ]
        panels = [
            Panel(array, columns, np.broadcast_to(factor, self.height) if scale is None else scale * factor)
            for array, columns, scale in self.panels
        ]
        return Matrix(self.height, self.width, entries, panels)

    def map(self, function: Callable[[Array], Array]) -> Matrix:
        """The real part, imaginary part or conjugate."""
        entries = [part._replace(values=function(part.values)) for part in self.entries]
        return Matrix(self.height, self.width, entries, [Panel(function(p.scaled()), p.columns) for p in self.panels])

    def take(self, index: Array) -> Matrix:
        """The given rows."""
        for panel in self.panels:
            require_room(len(index) * len(panel.columns), DERIVATIVES)
        panels = [Panel(panel.scaled(index), panel.columns) for panel in self.panels]
        if all(part.rows is None for part in self.entries):
            entries = [Entries(None, part.columns[index], part.values[index]) for part in self.entries]
        else:
            if self._compressed is None:
                self._compressed = Matrix(self.height, self.width, self.entries).compressed()
            pointers, columns, values = self._compressed
            rows, chosen = runs(pointers[index], pointers[index + 1] - pointers[index])
            entries = [Entries(rows, columns[chosen], values[chosen])]
        return Matrix(len(index), self.width, entries, panels)

    def scatter(self, targets: Array, height: int) -> Matrix:
        """Row k added to row `targets[k]` of a new matrix."""
        require_room(height)
        if height == 1 or (height < self.height and self.stored > BLOCK_ENTRIES / 8):
            summed = [Panel(_summed(panel, targets, height), panel.columns) for panel in self.panels]
            return Matrix(height, self.width, Matrix(self.height, self.width, self.entries)._moved(targets), summed)
        return Matrix(height, self.width, self._moved(targets))

    def _moved(self, targets: Array) -> list[Entries]:
        return [Entries(targets if r is None else targets[r], c, v) for r, c, v in self.all_entries()]

    def left(self, factor: Array | Sparse) -> Matrix:
        """`factor @ self`."""
        height, entries = factor.shape[0], []
        for panel in self.panels:
            require_room(height * len(panel.columns), DERIVATIVES)
        panels = [Panel(_product(factor, panel), panel.columns) for panel in self.panels]
        if self.entries and is_sparse(factor):
            product = (factor @ Matrix(self.height, self.width, self.entries).sparse()).tocoo()
            entries.append(Entries(product.row.astype(np.intp), product.col.astype(np.intp), product.data))
        elif self.entries:
            rows, columns, values = self.entries[0]
            if len(self.entries) == 1 and rows is None and (columns[1:] > columns[:-1]).all():
                panels.append(Panel(factor if (values == 1).all() else factor * values, columns))
            else:
                rows, columns, values = _joined(self.entries)
                used, local = np.unique(columns, return_inverse=True)
                narrow = Matrix(self.height, len(used), [Entries(rows, local, values)])
                small = narrow.height * narrow.width <= 8 * len(values) + 4096
                panels.append(Panel(factor @ (narrow.dense() if small else narrow.sparse()), used))
        return Matrix(height, self.width, entries, panels)

    def transposed(self) -> Matrix:
        parts = [Entries(part.columns, part.row_indices(), part.values) for part in self.all_entries()]
        return Matrix(self.width, self.height, parts)

    def times(self, vector: Array) -> Array:
        result = np.zeros(self.height)
        for rows, columns, values in self.entries:
            result += values * vector[columns] if rows is None else add_up(rows, values * vector[columns], self.height)
        for array, columns, scale in self.panels:
            result += array @ vector[columns] * (1 if scale is None else scale)
        return result

    def transposed_times(self, vector: Array) -> Array:
        result = np.zeros(self.width)
        for rows, columns, values in self.entries:
            result += add_up(columns, values * (vector if rows is None else vector[rows]), self.width)
        for array, columns, scale in self.panels:
            result[columns] += (vector if scale is None else vector * scale) @ array
        return result

    def blocks(self, rows: int = BLOCK_ROWS) -> Iterator[slice]:
        return (slice(first, first + rows) for first in range(0, self.height, rows))

    def gram(self) -> Array:
        """MᵀM of a real matrix, a block of rows at a time."""
        require_room(self.width**2, DERIVATIVES)
        if not self.panels and len(self.entries) == 1 and self.entries[0].rows is None:
            return np.diag(add_up(self.entries[0].columns, self.entries[0].values ** 2, self.width))
        if not self.panels and self.height * self.width > max(20 * self.stored, 100_000):
            return np.asarray(((matrix := self.sparse()).T @ matrix).toarray())
        if (
            not self.entries
            and len(self.panels) == 1
            and (scale := self.panels[0].scale) is not None
            and not scale.strides[0]
        ):
            return np.asarray(
                scale[:1] ** 2 * Matrix(self.height, self.width, (), [self.panels[0]._replace(scale=None)]).gram()
            )
        result = np.zeros((self.width, self.width))
        # Each block is a pass over all the entries that do not come row by row.
        is_scattered = any(part.rows is not None for part in self.entries)
        is_whole = not self.entries and len(self.panels) == 1 and self.panels[0].scale is None
        for rows in self.blocks(BLOCK_ROWS if is_scattered or is_whole else rows_at_once(self.width)):
            result += (block := self.dense(rows)).T @ block
        return result

    def all_entries(self) -> list[Entries]:
        parts = list(self.entries)
        for panel in self.panels:
            array = panel.scaled()
            rows, local = np.nonzero(array)
            parts.append(Entries(rows, panel.columns[local], array[rows, local]))
        return parts

    @property
    def stored(self) -> int:
        return sum(len(part.columns) for part in self.entries) + sum(panel.array.size for panel in self.panels)

    def dense(self, rows: slice = slice(None)) -> Array:
        """A range of rows. The result may be the caller's own data: never write to it."""
        if not self.entries and len(self.panels) == 1:
            columns = self.panels[0].columns
            if len(columns) == self.width and (columns[1:] > columns[:-1]).all():
                return self.panels[0].scaled(rows)
        first, last, _ = rows.indices(self.height)
        arrays = [panel.scaled(rows) for panel in self.panels]
        dtype = np.result_type(float, *{a.dtype for a in arrays}, *{part.values.dtype for part in self.entries})
        require_room((last - first) * self.width, DERIVATIVES)
        result = np.zeros((last - first, self.width), dtype)
        for panel, array in zip(self.panels, arrays):
            result[:, _as_slice(panel.columns)] += array
        for where, columns, values in self.entries:
            if where is None:
                result[np.arange(last - first), columns[rows]] += values[rows]
            else:
                inside = slice(None) if last - first == self.height else (first <= where) & (where < last)
                np.add.at(result.reshape(-1), (where[inside] - first) * self.width + columns[inside], values[inside])
        return result

    def compressed(self) -> tuple[Array, Array, Array]:
        """Row pointers, columns and values, sorted and with no repeats."""
        parts = self.all_entries()
        if sum(len(part.columns) for part in parts) > 100_000:  # SciPy's counting sort is worth its import.
            matrix = self.sparse()
            return matrix.indptr, matrix.indices, matrix.data
        merged = _merged(_joined(parts), self.width)
        return np.searchsorted(merged.row_indices(), np.arange(self.height + 1)), merged.columns, merged.values

    def sparse(self) -> Sparse:
        from scipy.sparse import csr_array

        rows, columns, values = _joined(self.all_entries())
        return csr_array((values, (rows, columns)), shape=(self.height, self.width))


def _joined(parts: Sequence[Entries]) -> Entries:
    if len(parts) == 1:
        return parts[0]._replace(rows=parts[0].row_indices())
    none = np.zeros(0, np.intp)
    return Entries(
        np.concatenate([none, *(part.row_indices() for part in parts)]),
        np.concatenate([none, *(part.columns for part in parts)]),
        np.concatenate([np.zeros(0), *(part.values for part in parts)]),
    )


def _merged(part: Entries, width: int) -> Entries:
    keys, position = np.unique(part.row_indices() * width + part.columns, return_inverse=True)
    rows, columns = np.divmod(keys, max(width, 1))
    return Entries(rows, columns, add_up(position, part.values, len(keys)))


def _summed(panel: Panel, targets: Array, height: int) -> Array:
    array, _, scale = panel
    if height == 1:
        return np.asarray(array.sum(axis=0) if scale is None else scale @ array)[None]
    from scipy.sparse import csc_array

    weights = np.ones(len(array)) if scale is None else np.ascontiguousarray(scale)
    return np.asarray(csc_array((weights, targets, np.arange(len(array) + 1)), (height, len(array))) @ array)


def _product(factor: Array | Sparse, panel: Panel) -> Array:
    if is_sparse(factor) or panel.scale is None or len(panel.array) <= BLOCK_ROWS:
        return np.asarray(factor @ panel.scaled())
    blocks = (slice(first, first + BLOCK_ROWS) for first in range(0, len(panel.array), BLOCK_ROWS))
    return np.asarray(sum(factor[:, rows] @ panel.scaled(rows) for rows in blocks))


def _as_slice(columns: Array) -> slice | Array:
    consecutive = len(columns) and (np.diff(columns) == 1).all()
    return slice(columns[0], columns[-1] + 1) if consecutive else columns
