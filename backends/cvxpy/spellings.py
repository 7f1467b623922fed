"""How CVXPY spells each convex or concave atom."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp

from plainopt.dsl.atoms import elementwise, losses, matrices, piecewise, reductions
from plainopt.dsl.core.arithmetic import Power, Square
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Atom, Node


class Argument(NamedTuple):
    """`z` is flat for an elementwise atom, has a row for each value of a reduction, or is a real matrix.

    A complex matrix comes as [[Re, −Im], [Im, Re]], in which each singular value stands `copies` = 2 times.
    """

    z: Any
    node: Node
    negative: bool  # Whether z is known to be at most 0.
    parameters: list[Array]
    copies: int


class Spelling(NamedTuple):
    """`degree` is k if atom(s z, s parameters) = sᵏ atom(z, parameters), so that the argument can be scaled."""

    write: Callable[[Argument], Any]
    degree: Callable[[Any], float] | None = None


def _power(a: Argument) -> Any:
    """CVXPY's power is defined for z ≥ 0 only. Where ours has a curvature beyond that, it is mirrored."""
    p, z = a.node.op.exponent, a.z  # type: ignore[attr-defined]
    if p > 0 and p % 2 == 0:
        return cp.power(cp.abs(z), p, approx=False)
    if p % 1 == 0 and a.negative:
        return (-1) ** int(p) * cp.power(-z, p, approx=False)
    return cp.power(z, p, approx=False)


def _huber(a: Argument) -> Any:
    """CVXPY's is twice ours, and takes one threshold only."""
    (d,) = a.parameters
    return cp.huber(a.z, d[0]) / 2 if (d == d[0]).all() else cp.multiply(d**2 / 2, cp.huber(cp.multiply(1 / d, a.z), 1))


def _linear(_: Atom) -> float:
    return 1


SPELLINGS: dict[type[Atom], Spelling] = {
    Square: Spelling(lambda a: cp.square(a.z), lambda _: 2),
    Power: Spelling(_power, lambda atom: atom.exponent),
    elementwise.Exp: Spelling(lambda a: cp.exp(a.z)),
    elementwise.Log: Spelling(lambda a: cp.log(a.z)),
    elementwise.Log1p: Spelling(lambda a: cp.log1p(a.z)),
    elementwise.Cosh: Spelling(lambda a: (cp.exp(a.z) + cp.exp(-a.z)) / 2),
    elementwise.Softplus: Spelling(lambda a: cp.logistic(a.z)),
    elementwise.XLogX: Spelling(lambda a: -cp.entr(a.z)),
    losses.Huber: Spelling(_huber, lambda _: 2),
    piecewise.Abs: Spelling(lambda a: cp.abs(a.z), _linear),
    piecewise.Positive: Spelling(lambda a: cp.pos(a.z), _linear),
    piecewise.Largest: Spelling(lambda a: cp.max(a.z, axis=1), _linear),
    reductions.Norm2: Spelling(lambda a: cp.norm(a.z, 2, axis=1), _linear),
    reductions.LogSumExp: Spelling(lambda a: cp.log_sum_exp(a.z, axis=1)),
    matrices.NuclearNorm: Spelling(lambda a: cp.normNuc(a.z) / a.copies, _linear),
    matrices.SpectralNorm: Spelling(lambda a: cp.sigma_max(a.z), _linear),
    matrices.LargestEigenvalue: Spelling(lambda a: cp.lambda_max((a.z + a.z.T) / 2), _linear),
    matrices.LogDeterminant: Spelling(lambda a: cp.log_det((a.z + a.z.T) / 2) / a.copies),
}
