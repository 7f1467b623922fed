"""The last digits of a linear least-squares problem, and its shortest answer where there are many."""

from __future__ import annotations

import numpy as np

from plainopt.backends.numerics.fits import FitFunction
from plainopt.backends.numerics.functions import Point
from plainopt.backends.numerics.quadratics import EPSILON, Dense, Root
from plainopt.dsl.calculus.layout import Jacobians
from plainopt.dsl.calculus.smooth import SMALL
from plainopt.dsl.core.matrix import Array, Matrix

MOST_REFINED = 2_000_000  # Entries of the matrix. Extended precision has no BLAS.


def refined(function: FitFunction, point: Point) -> tuple[Array, int]:
    """The answer, and the dimension of the set of answers."""
    model, x = point.model, point.x
    if not isinstance(model, Dense) or not (len(x) <= SMALL or isinstance(model, Root)):
        return x, 0
    spectrum = model.spectrum()
    null = spectrum.null_space()
    if null.size:
        basis = np.linalg.qr(null / spectrum.scale[:, None])[0]
        return x - basis @ (x @ basis), null.shape[1]
    # Rounding in Jᵀr, which nearly cancels, comes back multiplied by the condition number of JᵀJ.
    error = EPSILON * spectrum.eigenvalues[-1] / spectrum.eigenvalues[0] * point.cost**0.5
    if error <= 1e-11 * np.linalg.norm(x * spectrum.scale) or function.fit.count * len(x) > MOST_REFINED:
        return x, 0
    terms, values = function.fit.terms, function.values
    maps = Jacobians(function.fit.layout, values).affine([node.children[0] for _, node in terms])
    A = Matrix.stack([matrix for matrix, _ in maps], len(x)).dense().astype(np.longdouble)
    b = np.concatenate([offset for _, offset in maps])
    weights = np.concatenate([np.broadcast_to(values(weight), node.shape).ravel() for weight, node in terms])
    for _ in range(3):
        gradient = (2 * (weights * (A @ x + b)) @ A).astype(float)
        x = x + spectrum.solved((gradient / spectrum.scale) @ spectrum.vectors).step
    return x, 0
