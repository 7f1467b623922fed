"""examples/nonconvex. SciPy has nothing that counts nonzeros, ranks or inliers, or that alternates projections."""

import numpy as np
from scipy import linalg, optimize, special
from scipy.cluster import vq
from scipy.spatial.transform import Rotation

import plainopt as po
from benchmarks.examples import data
from benchmarks.examples.convex import margins, split, weights
from benchmarks.examples.data import common_lines, decisions
from benchmarks.examples.entry import example
from benchmarks.examples.smooth import squares, starts


def descend(cost, points, **settings):
    """L-BFGS-B, since the default method keeps a dense matrix. `cost` gives a value and a gradient."""
    return min(optimize.minimize(cost, each, jac=True, method="L-BFGS-B", **settings).fun for each in points)


def bellman_root(P, r):
    return abs(optimize.root(lambda V: np.max(r + 0.9 * P @ V, axis=0) - V, np.zeros(r.shape[1])).fun).max()


@example(decisions, "root", bellman_root)
def bellman(m, P, r):
    V = m.var("V", r.shape[1])
    m.subject_to(po.max(r + 0.9 * (P @ V), axis=0) == V)


def disagreement(c):
    """Over quaternions of any length."""

    def cost(v):
        length = np.linalg.norm(v.reshape(-1, 4), axis=1, keepdims=True)
        q = v.reshape(-1, 4) / length
        u = c @ Rotation.from_quat(q).as_matrix().transpose(0, 2, 1)
        gap = u - u.transpose(1, 0, 2)
        torque = 4 * np.cross(u, gap).sum(axis=1)
        slope = np.c_[q[:, 3:] * torque + np.cross(torque, q[:, :3]), -np.sum(torque * q[:, :3], axis=1)]
        return np.sum(gap**2), np.ravel(2 * slope / length)

    return descend(cost, starts(20, 4 * len(c)))


def lines_in_space(m, c):
    R = m.var("R", (len(c), 3, 3), rotation=True)
    i, j = np.nonzero(1 - np.eye(len(c)))
    return (po.sum(R[a, :, :] * c[a, b][:, None, :], axis=2) for a, b in ((i, j), (j, i)))


@example(common_lines, "L-BFGS-B", disagreement)
def cryo_em(m, c):
    u, v = lines_in_space(m, c)
    m.minimize(po.sum_squares(u - v))


@example(common_lines, "L-BFGS-B", lambda c: np.sum(c**2) - disagreement(c) / 2)
def cryo_em_inner(m, c):
    u, v = lines_in_space(m, c)
    m.maximize(po.sum(u * v))


def sparse_coding(A):
    """X is the difference of two non-negative parts, and D is scaled to the edge of its ball, where the best one is."""
    m, n = A.shape

    def cost(v):
        length = np.linalg.norm(v[: 3 * m])
        D, (up, down) = v[: 3 * m].reshape(m, 3) / length, v[3 * m :].reshape(2, 3, n)
        R = D @ (up - down) - A
        by_D, by_X = R @ (up - down).T / n, np.ravel(D.T @ R) / n
        slope = np.r_[np.ravel(by_D - D * np.sum(D * by_D)) / length, 0.01 + by_X, 0.01 - by_X]
        return np.sum(R**2) / (2 * n) + 0.01 * v[3 * m :].sum(), slope

    lower = np.r_[np.full(3 * m, -np.inf), np.zeros(6 * n)]
    return descend(cost, np.maximum(starts(10, len(lower)), lower), bounds=optimize.Bounds(lower))


@example(
    lambda rng, k: {"A": rng.normal(size=(8 * k, 3)) @ rng.normal(size=(3, 30 * k)) ** 3}, "L-BFGS-B", sparse_coding
)
def dictionary(m, A):
    D, X = m.var("D", (len(A), 3)), m.var("X", (3, A.shape[1]))
    m.minimize(po.sum_squares(D @ X - A) / (2 * A.shape[1]) + 0.01 * po.norm1(X))
    m.subject_to(po.norm_fro(D) <= 1)


def blobs(rng, k):
    return {"A": rng.normal(np.repeat([[0, 0], [8, 8], [-8, -8]], k * k * np.array([40, 30, 20]), axis=0))}


def few_blobs(rng, k):
    """The data of these models are the distances between all pairs."""
    return {"points": rng.normal(np.repeat([[0, 0], [8, 0], [0, 8]], 20 * k, axis=0))}


def inertia(A):
    centres, _ = vq.kmeans(A, 3, iter=10, seed=0)
    return np.sum(vq.vq(A, centres)[1] ** 2)


def distances(points):
    return np.sum((points[:, None] - points) ** 2, axis=2)


@example(blobs, "vq.kmeans", inertia)
def kmeans(m, A):
    C = m.var("C", (3, 2))
    m.minimize(po.sum(po.min(po.sum_squares(A[:, None, :] - C[None, :, :], axis=2), axis=1)))


@example(blobs, "vq.kmeans", inertia)
def kmeans_assignment(m, A):
    Phi = m.var("Phi", (len(A), 3), binary=True)
    m.minimize(po.sum_squares(A - Phi @ m.var("H", (3, 2))))
    m.subject_to(po.sum(Phi, axis=1) == 1)


@example(few_blobs, "vq.kmeans", lambda points: 2 * inertia(points))
def kmeans_orthogonal(m, points):
    Y = m.var("Y", (len(points), 3), lower=0)
    m.minimize(po.trace(Y.T @ distances(points) @ Y))
    m.subject_to(Y @ Y.T @ np.ones(len(points)) == 1, np.eye(3) == Y.T @ Y)


@example(few_blobs, "vq.kmeans", lambda points: inertia(points))
def kmeans_trace(m, points):
    Phi = m.var("Phi", (len(points), 3), binary=True)
    m.minimize(0.5 * po.trace(distances(points) @ ((Phi / po.sum(Phi, axis=0, keepdims=True)) @ Phi.T)))
    m.subject_to(po.sum(Phi, axis=1) == 1, po.sum(Phi, axis=0) >= 1)


def planted(m, n, spike):
    def make(rng, k):
        A = rng.normal(size=(m * k, n * k))
        return {
            "A": A,
            "b": rng.normal(A @ data.sparse_vector(rng, n * k, 2 * k), 0.1) + spike * (np.arange(m * k) % 10 == 0),
        }

    return make


@example(planted(30, 10, 0))
def l0_regression(m, A, b):
    x = weights(m, A)
    m.minimize(po.sum_squares(A @ x - b) + po.norm0(x))


def spiked(rng, k):
    n = 30 * k
    return {
        "M": rng.normal(size=(n, 2)) @ rng.normal(size=(2, n)) + 5 * (rng.normal(size=(n, n)) > 1.7),
        "mu": 0.05 / k,
    }


@example(spiked)
def low_rank_sparse(m, M, mu):
    """The price of a spike falls with the size. Otherwise the best split of a large matrix has no spikes."""
    split(m, M, po.rank, po.norm0, mu)


def centred(rng, k):
    A = rng.normal(size=(6 * k, 40 * k))
    return {"A": A - A.mean(axis=1, keepdims=True)}


def explained(A):
    return linalg.eigh(A @ A.T, subset_by_index=[len(A) - 2, len(A) - 1])[0].sum()


def frame(m, A):
    X = m.var("X", (len(A), 2))
    m.subject_to(np.eye(2) == X.T @ X)
    return X


@example(centred, "eigh", explained)
def pca(m, A):
    X = frame(m, A)
    m.maximize(po.trace(X.T @ A @ A.T @ X))


@example(centred, "eigh", lambda A: np.sum(A**2) - explained(A))
def pca_reconstruction(m, A):
    X = frame(m, A)
    m.minimize(po.sum_squares(X @ X.T @ A - A))


def retrieval(forward, adjoint, b, size, power):
    def cost(v):
        z = forward(v.view(complex))
        r = abs(z) ** power - b**power
        slope = adjoint(2 * power * r * np.maximum(abs(z), 1e-100) ** (power - 2) * z)
        return np.sum(r**2), slope.ravel().view(float)

    return descend(cost, starts(10, 2 * size))


def dense_retrieval(power):
    return lambda A, b: retrieval(A.dot, A.conj().T.dot, b, A.shape[1], power)


probes = data.magnitudes(96, 16)


@example(probes, "L-BFGS-B", dense_retrieval(1))
def phase_amplitude(m, A, b):
    m.minimize(po.sum_squares(po.abs(A @ weights(m, A, complex=True)) - b))


@example(probes, "L-BFGS-B", dense_retrieval(2))
def phase_intensity(m, A, b):
    m.minimize(po.sum_squares(po.abs(A @ weights(m, A, complex=True)) ** 2 - b**2))


def phase_roots(A, b):
    """Any root will do, so the first ends the search."""

    def errors(v):
        return abs(A @ v.view(complex)) ** 2 - b**2

    def jacobian(v):
        return (2 * (A @ v.view(complex))[:, None] * A.conj()).view(float)

    for start in starts(10, 2 * A.shape[1]):
        if (left := np.sqrt(squares(errors, start, jac=jacobian)) / np.linalg.norm(b**2)) < 1e-6:
            break
    return left


@example(probes, "least_squares", phase_roots)
def phase_equations(m, A, b):
    m.subject_to(po.abs(A @ weights(m, A, complex=True)) ** 2 == b**2)


def diffraction(rng, k):
    support = np.kron([[1.0, 0], [0, 0]], np.ones((8 * k, 8 * k)))
    return {"B": abs(np.fft.fft2(support * abs(rng.normal(size=support.shape)), norm="ortho")), "support": support}


@example(diffraction)
def phase_fourier(m, B, support):
    U = m.var("U", B.shape, lower=0)
    m.subject_to(po.abs(po.fft(U)) == B, (1 - support) * U == 0)


def exposures(rng, k):
    n = 16 * k
    lit = abs(np.arange(n) - 4 * k * np.arange(1, 4)[:, None] + 0.5) < 4 * k
    Q = np.reshape(lit[:, None, :, None] * lit[None, :, None, :], (9, n, n)).astype(float)
    return {"Q": Q, "B": abs(np.fft.fft2(Q * (3 + data.complex_normal(rng, n, n)), norm="ortho"))}


def scanned_retrieval(Q, B):
    def forward(psi):
        return np.fft.fft2(Q * psi.reshape(Q.shape[1:]), norm="ortho")

    return retrieval(forward, lambda Z: np.sum(Q * np.fft.ifft2(Z, norm="ortho"), axis=0), B, Q[0].size, 1)


@example(exposures, "L-BFGS-B", scanned_retrieval)
def ptychography(m, Q, B):
    psi = m.var("psi", Q.shape[1:], complex=True)
    m.minimize(sum(po.sum_squares(po.abs(po.fft(lit * psi)) - seen) for lit, seen in zip(Q, B)))


def policy_value(p, P, r):
    """The mean value of the states, and its gradient."""
    n = r.shape[1]
    system = linalg.lu_factor(np.eye(n) - 0.9 * np.einsum("as,ast->st", p, P))
    V = linalg.lu_solve(system, np.sum(p * r, axis=0))
    return V.mean(), linalg.lu_solve(system, np.full(n, 1 / n), trans=1) * (r + 0.9 * P @ V)


def best_policy(P, r):
    def cost(p):
        value, slope = policy_value(p.reshape(r.shape), P, r)
        return -value, -slope.ravel()

    total = optimize.LinearConstraint(np.tile(np.eye(r.shape[1]), len(r)), 1, 1)
    return -optimize.minimize(
        cost, np.full(r.size, 1 / len(r)), jac=True, bounds=[(0, 1)] * r.size, constraints=total
    ).fun


def best_logits(P, r):
    def cost(theta):
        p = special.softmax(theta.reshape(r.shape), axis=0)
        value, slope = policy_value(p, P, r)
        return 1e-4 * theta @ theta - value, 2e-4 * theta - np.ravel(p * (slope - np.sum(p * slope, axis=0)))

    return -descend(cost, [np.zeros(r.size)])


def mean_value(p, P, r):
    n = r.shape[1]
    system = np.eye(n) - 0.9 * po.sum(p[:, :, None] * P, axis=0)
    return np.full(n, 1 / n) @ po.solve_linear(system, po.sum(p * r, axis=0))


@example(decisions, "minimize", best_policy)
def policy(m, P, r):
    p = m.var("p", r.shape, lower=0)
    m.maximize(mean_value(p, P, r))
    m.subject_to(po.sum(p, axis=0) == 1)


@example(decisions, "L-BFGS-B", best_logits)
def policy_network(m, P, r):
    theta = m.var("theta", r.shape, start=0)
    m.maximize(mean_value(po.softmax(theta @ np.eye(r.shape[1]), axis=0), P, r) - 1e-4 * po.sum_squares(theta))


def spoilt_line(rng, k):
    t = np.linspace(0, 10, 100 * k * k)
    return {
        "t": t,
        "b": rng.normal(2 * t + 1, 0.02) + (rng.random(len(t)) < 0.4) * (1 + 10 * abs(rng.normal(size=len(t)))),
    }


@example(spoilt_line)
def ransac(m, t, b):
    m.maximize(po.inliers(m.var("slope") * t + m.var("level") - b, 0.1))


@example(data.symmetric, "eigh", lambda C: linalg.eigh(C, subset_by_index=[0, 0])[0][0])
def sphere(m, C):
    x = m.var("x", len(C))
    m.minimize(x @ C @ x)
    m.subject_to(po.norm2(x) == 1)


def split_student(A, b):
    """x is the difference of two non-negative parts."""
    n = A.shape[1]

    def cost(v):
        r = A @ (v[:n] - v[n:]) - b
        slope = (2 * r / (4 + r**2)) @ A
        return np.log1p(r**2 / 4).sum() + v.sum(), np.r_[1 + slope, 1 - slope]

    return descend(cost, [np.zeros(2 * n)], bounds=optimize.Bounds(0))


@example(planted(60, 20, 30), "L-BFGS-B", split_student)
def student_t_lasso(m, A, b):
    x = weights(m, A)
    m.minimize(po.sum(po.student_t(A @ x - b, 4)) + po.norm1(x))


def widest_margin(A, b):
    def room(v):
        return b * (A @ v[:-2] + v[-2]) / np.linalg.norm(v[:-2]) - v[-1]

    found = optimize.minimize(lambda v: -v[-1], starts(1, A.shape[1] + 2)[0], constraints={"type": "ineq", "fun": room})
    return found.x[-1] + room(found.x).min()


@example(data.separable, "minimize", widest_margin)
def svm_margin(m, A, b):
    (x, margin), gamma = margins(m, A, b), m.var("gamma")
    m.maximize(gamma)
    m.subject_to(margin / po.norm2(x) >= gamma)


@example(lambda rng, k: {"b": rng.normal(np.repeat(np.tile([0, 2, -1], k), np.tile([30, 40, 30], k) * k), 0.1)})
def transform_l0(m, b):
    x = m.var("x", len(b))
    m.minimize(po.sum_squares(x - b) + po.norm0(po.diff(x)))
