"""How CVXPY spells each convex or concave atom."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from plainopt.dsl.atoms import cones, elementwise, losses, matrices, piecewise, reductions
from plainopt.dsl.core.arithmetic import Power, Square
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Atom


class Argument(NamedTuple):
    """`z` is flat for an elementwise atom, has a row for each value of a reduction, or is a real matrix.

    It has been divided by `size`, as have the parameters.
    A complex matrix comes as [[Re, −Im], [Im, Re]], in which each singular value stands `copies` = 2 times.
    """

    z: Any
    size: float
    atom: Any
    negative: bool  # Whether z is known to be at most 0.
    parameters: list[Array]
    copies: int
    constraints: list[Any]  # For a spelling to add to.


class Spelling(NamedTuple):
    """`write` gives atom(size · z) / size ** degree. Without a `degree` the argument is never scaled."""

    write: Callable[[Argument], Any]
    degree: float | None = None


def _power(a: Argument) -> Any:
    """CVXPY's power confines z to z ≥ 0. Where ours does not, that limit would take the dual of the model's own."""
    p = a.atom.exponent
    if p % 1:
        return cp.power(a.z, p, approx=False)
    if p > 0 and p % 2 == 0:
        return cp.power(cp.abs(a.z), p, approx=False)
    sign, z = ((-1) ** int(p), -a.z) if a.negative else (1, a.z)
    return sign * cp.power(cp.pos(z) if p > 0 else z, p, approx=False)


def _logdet(a: Argument) -> Any:
    return (cp.log_det((a.z + a.z.T) / 2) + a.z.shape[0] * math.log(a.size)) / a.copies


def _huber(a: Argument) -> Any:
    """CVXPY's is twice ours, and takes one threshold only."""
    (d,) = a.parameters
    return cp.huber(a.z, d[0]) / 2 if (d == d[0]).all() else cp.multiply(d**2 / 2, cp.huber(cp.multiply(1 / d, a.z), 1))


def _squares_over(a: Argument) -> Any:
    """CVXPY's own takes one row only, as does its p-norm."""
    bound, below = cp.Variable(a.z.shape[0]), a.z[:, -1]
    gap = cp.reshape(bound - below, (bound.size, 1), order="C")
    a.constraints.append(cp.SOC(bound + below, cp.hstack([2 * a.z[:, :-1], gap]), axis=1))
    return bound


def _p_norm(a: Argument) -> Any:
    bound, shares = cp.Variable(a.z.shape[0]), cp.Variable(a.z.shape)
    spread = bound[np.repeat(np.arange(bound.size), a.z.shape[1])]
    a.constraints.append(cp.PowCone3D(cp.vec(shares, order="C"), spread, cp.vec(a.z, order="C"), 1 / a.atom.p))
    a.constraints.append(cp.sum(shares, axis=1) == bound)
    return bound


SPELLINGS: dict[type[Atom], Spelling] = {
    Square: Spelling(lambda a: cp.square(a.z), 2),
    Power: Spelling(_power),  # Its degree is its exponent.
    elementwise.Exp: Spelling(lambda a: cp.exp(a.z)),
    elementwise.Log: Spelling(lambda a: cp.log(a.z) + math.log(a.size), 0),
    elementwise.Log1p: Spelling(lambda a: cp.log1p(a.z)),
    elementwise.Cosh: Spelling(lambda a: (cp.exp(a.z) + cp.exp(-a.z)) / 2),
    elementwise.Softplus: Spelling(lambda a: cp.logistic(a.z)),
    elementwise.XLogX: Spelling(lambda a: a.z * math.log(a.size) - cp.entr(a.z), 1),
    losses.Huber: Spelling(_huber, 2),
    piecewise.Abs: Spelling(lambda a: cp.abs(a.z), 1),
    piecewise.Positive: Spelling(lambda a: cp.pos(a.z), 1),
    piecewise.Largest: Spelling(lambda a: cp.max(a.z, axis=1), 1),
    reductions.Norm2: Spelling(lambda a: cp.norm(a.z, 2, axis=1), 1),
    reductions.LogSumExp: Spelling(lambda a: cp.log_sum_exp(a.z, axis=1)),
    cones.SquaresOver: Spelling(_squares_over, 1),
    cones.PNorm: Spelling(_p_norm, 1),
    matrices.NuclearNorm: Spelling(lambda a: cp.normNuc(a.z) / a.copies, 1),
    matrices.SpectralNorm: Spelling(lambda a: cp.sigma_max(a.z), 1),
    matrices.LargestEigenvalue: Spelling(lambda a: cp.lambda_max((a.z + a.z.T) / 2), 1),
    matrices.LogDeterminant: Spelling(_logdet, 0),
}
