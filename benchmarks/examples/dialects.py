"""One vocabulary for `po.Model()` and CVXPY, so that a convex model is written once and each gets its usual idiom."""

import operator

import cvxpy as cp
import numpy as np
import pywt
from scipy import ndimage, sparse

import plainopt as po

TAPS = np.array([1, 2, 1]) / 4


class Plainopt:
    """A model's methods and the package's functions."""

    multiply = staticmethod(operator.mul)
    over = staticmethod(operator.truediv)

    def __init__(self):
        self.model = po.Model()

    def __getattr__(self, name):
        return getattr(self.model if name in ("var", "minimize", "maximize", "subject_to") else po, name)

    def blur(self, U):
        return po.conv(U, np.outer(TAPS, TAPS), edge="reflect")

    def forms(self, A, X):
        return po.real(po.diag(A @ X @ A.conj().T))


class Cvxpy:
    """`norm0` and `rank` occur only in examples that relax them."""

    def __init__(self):
        self.objective, self.constraints = cp.Minimize(0), []

    def __getattr__(self, name):
        renamed = {"logdet": "log_det", "logsumexp": "log_sum_exp", "norm_nuc": "normNuc", "softplus": "logistic"}
        return getattr(cp, renamed.get(name, name))

    def var(self, name, shape=(), lower=None, upper=None, binary=False, psd=False, complex=False):
        if complex:
            x = cp.Variable(shape, hermitian=True)
            self.constraints.append(x >> 0)
            return x
        x = cp.Variable(shape, nonneg=lower == 0, boolean=binary, PSD=psd)
        if upper is not None:
            self.constraints.append(x <= upper)
        return x

    def minimize(self, cost):
        self.objective = cp.Minimize(cost)

    def maximize(self, gain):
        self.objective = cp.Maximize(gain)

    def subject_to(self, *constraints):
        self.constraints += constraints

    def max(self, *terms):
        return cp.maximum(*terms) if len(terms) > 1 else cp.max(*terms)

    def over(self, c, p):
        return cp.multiply(c, cp.inv_pos(p))

    def norm1(self, x):
        return cp.norm1(x) if x.ndim < 2 else cp.sum(cp.abs(x))

    norm0 = norm1

    def rank(self, X):
        return cp.real(cp.trace(X)) if X.is_complex() else cp.normNuc(X)

    def norm_fro(self, X):
        return cp.norm(X, "fro")

    def huber(self, r, d):
        return cp.huber(r, d) / 2

    def group_norm(self, x, g):
        """Groups of one size are the rows of one matrix, since CVXPY is slow over a loop."""
        groups = [np.flatnonzero(g == label) for label in np.unique(g)]
        stacks = [np.array([each for each in groups if len(each) == size]) for size in set(map(len, groups))]
        return sum(np.sqrt(stack.shape[1]) * cp.sum(cp.norm(x[stack], 2, axis=1)) for stack in stacks)

    def tv(self, U):
        """CVXPY's leaves out the differences along the last row and the last column."""
        return cp.tv(U) + cp.tv(U[-1, :]) + cp.tv(U[:, -1])

    def forms(self, A, X):
        return cp.real(cp.sum(cp.multiply(A @ X, A.conj()), axis=1))

    def blur(self, U):
        left, right = (sparse.csr_array(ndimage.convolve1d(np.eye(n), TAPS, axis=0)) for n in U.shape)
        return left @ U @ right.T

    def wavelet(self, U, name, levels, redundant=False):
        """Of a square picture, by the matrices of the transform along one axis."""
        n, bands = U.shape[0], []
        low = sparse.eye_array(n)
        for level in range(levels):
            if redundant:
                pair = pywt.swt(np.eye(n), name, 1, level, axis=0, trim_approx=True, norm=True)
            else:
                pair = pywt.dwt(np.eye(n >> level), name, "periodization", axis=0)
            low, high = (sparse.csr_array(each) @ low for each in pair)
            bands += [sparse.kron(low, high), sparse.kron(high, low), sparse.kron(high, high)]
        return sparse.vstack([sparse.kron(low, low), *bands], "csr") @ cp.vec(U, "C")


def by_cvxpy(build, /, **data):
    m = Cvxpy()
    build(m, **data)
    problem = cp.Problem(m.objective, m.constraints)
    problem.solve()
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise RuntimeError(f"CVXPY ended with the status {problem.status}")
    return problem.value
