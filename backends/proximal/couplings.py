"""Solves with Σ LᵀWL, in the cheapest way that the maps allow. Their structure is found by trying it on vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from plainopt.backends.numerics.quadratics import cholesky, cholesky_solve, unit_scale
from plainopt.backends.proximal.affine import is_operator, peeled
from plainopt.backends.proximal.maps import Blocks, Choice, Factor, Function, Map, times
from plainopt.dsl.core.arithmetic import MULTIPLY, Real
from plainopt.dsl.core.linear import Sum
from plainopt.dsl.core.matrix import Array, Sparse
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import Shape, varies, walk

LARGEST_INVERSE = 2500
LARGEST_EXPLICIT = 4e6  # Entries of an operator's matrix.
LARGEST_STENCIL, LARGEST_SPARSE = (
    300_000,
    5000,
)  # Unknowns of a sparse factorisation: of neighbours, and of any pattern.
LARGE_TRANSFORM = 50_000
EXACT = 1e-9
STEADYING = 1e-5  # The share of the diagonal that holds an unknown which the maps leave free near where it was.

Solver = Callable[[Array], Array]


class Basis(NamedTuple):
    """An orthogonal transform of vectors, or of each row of a matrix, and its inverse."""

    forward: Solver
    backward: Solver


def _bases(shape: Shape) -> list[Basis]:
    from scipy import fft

    axes, workers = tuple(range(-len(shape), 0)), -1 if math.prod(shape) >= LARGE_TRANSFORM else 1

    def flattened(transform: Solver) -> Solver:
        return lambda x: transform(x.reshape(*x.shape[:-1], *shape)).reshape(x.shape)

    def hartley(x: Array) -> Array:
        return np.asarray((spectrum := fft.fftn(x, axes=axes, norm="ortho")).real - spectrum.imag)

    cosine = [flattened(lambda x, f=f: f(x, axes=axes, norm="ortho", workers=workers)) for f in (fft.dctn, fft.idctn)]  # type: ignore[misc]
    return [Basis(*cosine), Basis(flattened(hartley), flattened(hartley))]


IDENTITY = Basis(lambda x: x, lambda x: x)


class Coupling:
    """LᵀWL for one map, with weights on its rows that are fixed up to a common factor."""

    def __init__(self, own: Map, weights: Factor, probe: Array) -> None:
        self.map, self.weights, self.probe = own, weights, probe
        self._spectra: dict[Basis, Array | None] = {}

    def times(self, x: Array) -> Array:
        return self.map.transposed(times(self.weights, self.map.times(x)))

    @cached_property
    def _probed(self) -> Array:
        return self.times(self.probe).copy()

    def spectrum(self, basis: Basis) -> Array | None:
        """Its eigenvalues, if the basis makes it diagonal."""
        if basis not in self._spectra:
            if isinstance(self.map, Choice):
                found = self.map.squares(self.weights)
                is_diagonal = basis is IDENTITY or found.min() >= (1 - EXACT) * found.max()
            else:
                found = np.maximum(basis.forward(self.times(basis.backward(np.ones(self.map.width)))), 0)
                error = basis.backward(found * basis.forward(self.probe)) - self._probed
                is_diagonal = error @ error <= EXACT**2 * (self._probed @ self._probed)
                found[found <= 1e-14 * found.max()] = 0
            self._spectra[basis] = found if is_diagonal else None
        return self._spectra[basis]

    def forget(self) -> None:
        """All that its structure was found with."""
        self.probe, self._spectra = np.zeros(0), {}
        vars(self).pop("_probed", None)

    def majorant(self, *, uniform: bool) -> Array:
        """A diagonal that is no less than it, by the power method."""
        shape = (
            np.ones(self.map.width) if uniform or not isinstance(self.map, Blocks) else self.map.squares(self.weights)
        )
        if isinstance(self.map, Choice):
            return shape * float(self.map.squares(self.weights).max())
        scale, x = unit_scale(shape), self.probe
        for _ in range(30):
            x = self.times(x / np.linalg.norm(x) / scale) / scale
        return shape * (1.1 * float(np.linalg.norm(x)))

    @cached_property
    def _steps(self) -> list[Any]:
        return [n for n in walk([self.map.node], enter=varies) if n.degree] if isinstance(self.map, Function) else []

    @property
    def is_stencil(self) -> bool:
        return isinstance(self.map, Function) and not any(is_operator(node) or node.complex for node in self._steps)

    @property
    def can_be_explicit(self) -> bool:
        small = self.map.height * self.map.width <= LARGEST_EXPLICIT / (1 + 7 * any(n.op.opaque for n in self._steps))
        return not isinstance(self.map, Function) or self.is_stencil or small

    @cached_property
    def explicit(self) -> Blocks:
        return self.map.explicit()

    @cached_property
    def gram(self) -> Array:
        return self.explicit.gram(self.weights)

    @cached_property
    def sparse_gram(self) -> Sparse:
        return (matrix := self.explicit.sparse()).T.multiply(self.weights) @ matrix

    @cached_property
    def lifted_gram(self) -> Array | None:
        """LLᵀ, if the rows are aᵢᴴ X aᵢ of a symmetric or Hermitian X that is all the unknowns: |A Aᴴ|², entrywise."""
        if not isinstance(own := self.map, Function) or len(parts := peeled(own.node, own.values)[0]) > 1:
            return None
        scale, node = parts[0]
        node = node.children[0] if type(node.op) is Real else node
        if not (type(node.op) is Sum and node.children[0].op is MULTIPLY and node.children[0].ndim == 2):
            return None
        rows = own.values(data[0]) if (data := [c for c in node.children[0].children if not c.degree]) else None
        if rows is None or rows.shape[:1] != node.shape or not any(step.op is PRODUCT for step in self._steps):
            return None
        scale = np.broadcast_to(scale, own.height)
        found = np.abs(rows @ rows.conj().T) ** 2 * scale * scale[:, None]
        y = np.cos(np.arange(own.height) ** 2.0)
        error = found @ y - own.times(own.transposed(y))
        return found if np.linalg.norm(error) <= EXACT * np.linalg.norm(found @ y) else None


class Normal:
    """Each coupling is diagonal in one `basis`, or is factorised, or has `few` rows, or is replaced by a majorant."""

    def __init__(self, couplings: Sequence[Coupling], shape: Shape) -> None:
        self.n = n = math.prod(shape)
        self.basis, self.few, self.dense, self.sparse = IDENTITY, list[Coupling](), list[Coupling](), list[Coupling]()
        self.spectra = {own: found for own in couplings if (found := own.spectrum(IDENTITY)) is not None}
        others = [own for own in couplings if own not in self.spectra]
        for own in sorted(others, key=lambda own: own.map.height):
            rows = sum(each.map.height for each in (*self.few, own))
            if rows <= min(0.7 * n, LARGEST_INVERSE) and (own.can_be_explicit or own.lifted_gram is not None):
                self.few.append(own)
        others = [own for own in others if own not in self.few]
        exact = [own for own in couplings if own not in self.few]
        spectra = []
        for basis in _bases(shape) if any(isinstance(own.map, Function) for own in others) else ():
            spectra.append((basis, {own: found for own in exact if (found := own.spectrum(basis)) is not None}))
            if len(spectra[-1][1]) == len(exact):
                (self.basis, self.spectra), others = spectra[-1], []
                break
        thin = [
            own
            for own in others
            if own.is_stencil or (isinstance(own.map, Blocks) and own.map.stored <= 3 * own.map.height)
        ]
        if (
            others
            and len(thin) == len(others)
            and n <= (LARGEST_STENCIL if all(o.is_stencil for o in thin) else LARGEST_SPARSE)
        ):
            self.sparse, others = others, []
        elif others and n <= LARGEST_INVERSE and all(own.can_be_explicit for own in others):
            self.dense, others = others, []
        elif others and spectra:
            basis, best = max(spectra, key=lambda pair: sum(own in pair[1] for own in others))
            if any(own in best for own in others):
                self.basis, self.spectra, others = basis, best, [own for own in exact if own not in best]
        self.majorants = {own: own.majorant(uniform=self.basis is not IDENTITY) for own in others}
        self.is_diagonal = self.basis is IDENTITY and not (self.few or self.dense or self.sparse)

    def prepare(self, factors: Mapping[Coupling, float]) -> None:
        """For the sum under these factors. One that has few rows may be infinite, which makes its target exact."""
        own = (*self.spectra.items(), *self.majorants.items())
        self.diagonal = sum((factors[each] * found for each, found in own), np.zeros(self.n))
        typical: Factor = self.diagonal.mean()
        if self.basis is IDENTITY:
            typical = self.diagonal + sum(
                factors[each] * each.explicit.squares(each.weights) for each in (*self.dense, *self.sparse)
            )
            typical = np.where(typical > 0, typical, typical[typical > 0].min() if (typical > 0).any() else 1)
        self.steadying: Factor = (
            0.0 if self.diagonal.all() else STEADYING * typical * (1 if self.few and not self.dense else 1e-5)
        )
        self.diagonal = self.diagonal + self.steadying
        self._base = self._base_solver(factors)
        if self.few:
            soft = np.concatenate([np.broadcast_to(1 / (factors[o] * o.weights), o.map.height) for o in self.few])
            self._softness, self._capacitance = soft, _inverse(self._through_base() + np.diag(soft))

    def _base_solver(self, factors: Mapping[Coupling, float]) -> Solver:
        if self.dense:
            return _inverse(sum((factors[own] * own.gram for own in self.dense), np.diag(self.diagonal)))
        if not self.sparse:
            by_changes = self.basis is not IDENTITY and self.n >= LARGE_TRANSFORM and not self.few
            return _Changes(self._divided, self.diagonal) if by_changes else partial(self._divided, self.diagonal)
        import qdldl
        from scipy import sparse

        matrix = sum((factors[own] * own.sparse_gram for own in self.sparse), sparse.diags_array(self.diagonal))
        solver = qdldl.Solver(sparse.csc_array(matrix))
        return lambda right: np.apply_along_axis(solver.solve, -1, right)

    def _divided(self, diagonal: Array, right: Array) -> Array:
        return self.basis.backward(self.basis.forward(right) / diagonal)

    @cached_property
    def _rows(self) -> Array:
        return np.vstack([own.explicit.dense() for own in self.few])

    def _through_base(self) -> Array:
        uniform = not (self.sparse or self.dense) and self.diagonal.min() >= (1 - EXACT) * self.diagonal.max()
        if len(self.few) == 1 and uniform and (gram := self.few[0].lifted_gram) is not None:
            return np.asarray(gram / self.diagonal[0])
        if len(self.few) == 1 and not self.few[0].can_be_explicit:
            own = self.few[0].map
            return np.array([own.times(self._base(own.transposed(unit))).copy() for unit in np.eye(own.height)])
        return np.asarray(self._base(self._rows) @ self._rows.T)

    def solve(self, right: Array, targets: Sequence[Array]) -> tuple[Array, list[Array], list[Array]]:
        """The minimiser; and for those with few rows, whose `targets` are not in `right`, their images and duals."""
        x = self._base(right)
        if not self.few:
            return x, [], []
        misses = np.concatenate([own.map(x) - target for own, target in zip(self.few, targets)])
        edges = np.cumsum([own.map.height for own in self.few])[:-1]
        y = self._capacitance(misses)
        duals, given = np.split(y, edges), np.split(self._softness * y, edges)
        x = x - self._base(sum(own.map.transposed(dual) for own, dual in zip(self.few, duals)))  # type: ignore[arg-type]
        return x, [target + extra for target, extra in zip(targets, given)], duals


class _Changes:
    """Solves for the change since the last call, in single precision, and now and then for the whole again."""

    def __init__(self, divided: Callable[[Array, Array], Array], diagonal: Array) -> None:
        self.divided, self.diagonal, self.single, self.calls = divided, diagonal, diagonal.astype(np.float32), 0
        self.right = self.x = np.zeros(0)

    def __call__(self, right: Array) -> Array:
        if self.calls % 16 == 0 or not 1e-15 < float(right @ right) ** 0.5 < 1e15:
            self.x = self.divided(self.diagonal, right)
        else:
            self.x = self.x + self.divided(self.single, (right - self.right).astype(np.float32))
        self.right, self.calls = right, self.calls + 1
        return self.x


def _inverse(matrix: Array) -> Solver:
    """Of a semidefinite matrix, as that of repeated equations is."""
    scale = unit_scale(matrix.diagonal())
    scaled = matrix / scale / scale[:, None]
    factors = (cholesky(scaled + shift * np.eye(len(scale))) for shift in (1e-14, 1e-12, 1e-10))
    if (factor := next((factor for factor in factors if factor is not None), None)) is None:
        raise np.linalg.LinAlgError

    return lambda right: cholesky_solve(factor, (right / scale).T).T / scale
