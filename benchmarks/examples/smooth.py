"""examples/smooth. SciPy is given derivatives where the unknowns are many, and takes differences where they are few."""

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special
from scipy.spatial.transform import Rotation

import plainopt as po
from benchmarks.examples.convex import weights
from benchmarks.examples.data import classes, design, extended, incidence, outliers, rank_five, tall
from benchmarks.examples.entry import convex, example


def starts(count, size):
    return np.random.default_rng(0).normal(size=(count, size))


def squares(residual, start, **settings):
    return 2 * optimize.least_squares(residual, start, **settings).cost


@convex(outliers)
def huber(m, A, b):
    m.minimize(m.sum(m.huber(A @ weights(m, A) - b, 1)))


@convex(tall)
def linear_ls(m, A, b):
    m.minimize(m.sum_squares(A @ weights(m, A) - b))


@convex(tall)
def nonnegative_ls(m, A, b):
    m.minimize(m.sum_squares(A @ weights(m, A, lower=0) - b))


@convex(tall)
def ridge(m, A, b):
    x = weights(m, A)
    m.minimize(0.5 * m.sum_squares(A @ x - b) + 0.1 * m.sum_squares(x))


def sketched(rng, k):
    data = tall(rng, k)
    m, n = data["A"].shape
    return data | {"G": rng.normal(size=(10 * n, m)) / np.sqrt(10 * n)}


@convex(sketched)
def sketched_ls(m, A, b, G):
    linear_ls(m, G @ A, G @ b)


@convex(None)
def underdetermined(m):
    linear_ls(m, np.array([[1, 2, 3], [4, 5, 6]]), np.array([1, 2]))


def log_loss(m, A, b):
    x = weights(m, A)
    return x, m.sum(m.softplus(m.multiply(-b, A @ x)))


@convex(classes)
def logistic(m, A, b):
    m.minimize(log_loss(m, A, b)[1])


@convex(classes)
def logistic_l2(m, A, b):
    x, loss = log_loss(m, A, b)
    m.minimize(loss + 0.1 * m.sum_squares(x))


@convex(classes)
def finite_sum(m, A, b):
    x, loss = log_loss(m, A, b)
    m.minimize(loss / len(b) + 0.01 * m.sum_squares(x))


def low_rank(rng, k):
    return {"A": rank_five(rng, 20 * k, 12 * k)}


@convex(low_rank)
def cur(m, A):
    m.minimize(m.sum_squares(A[:, [1, 4, 7]] @ m.var("U", (3, 4)) @ A[[0, 5, 10, 15]] - A))


@convex(extended(low_rank, Y=lambda A: A @ starts(A.shape[1], 5)))
def randomised_svd(m, A, Y):
    m.minimize(m.sum_squares(Y @ m.var("B", (5, A.shape[1])) - A))


@convex(lambda rng, k: {"n": 20 * k * k + 1})
def energy(m, n):
    u, h = m.var("u", n), 1 / (n - 1)
    m.minimize(0.5 * m.sum_squares(m.diff(u)) / h - h * m.sum(u))
    m.subject_to(u[0] == 0, u[-1] == 0)


def bowl(x, y):
    return 0.5 * (x**2 + 10 * y**2)


def valley(x, y):
    return 100 * (y - x**2) ** 2 + (1 - x) ** 2


def quartic(x):
    return x**4 - 3 * x**2 + x


def least(cost, *start, **settings):
    return optimize.minimize(lambda v: cost(*v), start, **settings).fun


@example(None, "minimize", lambda: least(bowl, 10, 1), names=["exact_line_search", "steepest_descent"])
def descent(m):
    m.minimize(bowl(m.var("x", start=10), m.var("y", start=1)))


@example(None, "minimize", lambda: least(valley, -1.2, 1), names=["newton", "rosenbrock"])
def rosenbrock(m):
    m.minimize(valley(m.var("x", start=-1.2), m.var("y", start=1)))


@example(None, "minimize", lambda: least(quartic, 1, bounds=[(-3, 3)]))
def local_global(m):
    m.minimize(quartic(m.var("x", lower=-3, upper=3, start=1)))


def on_the_circle():
    limits = [{"type": "eq", "fun": lambda v: v @ v - 1}, {"type": "ineq", "fun": lambda v: 0.5 - v[0]}]
    found = (optimize.minimize(np.sum, start, constraints=limits) for start in starts(5, 2))
    return min(each.fun for each in found if each.success)


@example(None, "minimize", on_the_circle)
def general_form(m):
    x, y = m.var("x"), m.var("y")
    m.minimize(x + y)
    m.subject_to(x**2 + y**2 == 1, x - 0.5 <= 0)


def curve(spoil):
    def make(rng, k):
        t = np.linspace(0, 7.25, 30 * k * k)
        return {"t": t, "b": spoil(rng, rng.uniform(2, 3) * np.exp(-rng.uniform(0.3, 0.5) * t))}

    return make


noisy_curve = curve(lambda rng, b: rng.normal(b, 0.05))
spiked_curve = curve(lambda rng, b: b + (rng.random(len(b)) < 0.1))


def observations(rng, k):
    return {"obs": pd.DataFrame(noisy_curve(rng, k)).rename(columns={"b": "y"})}


def misfit(t, b):
    return lambda v: b - v[0] * np.exp(-v[1] * t)


def residual(m, t, b, a=1, **bound):
    return b - m.var("a", start=a) * po.exp(-m.var("k", start=0.1, **bound) * t)


def bounded_fit(obs):
    return squares(misfit(obs.t.to_numpy(), obs.y.to_numpy()), [1, 0.1], bounds=([-np.inf, 0], np.inf))


@example(observations, "least_squares", bounded_fit)
def decay(m, obs):
    m.minimize(po.sum_squares(residual(m, obs.t.to_numpy(), obs.y.to_numpy(), lower=0)))


@example(
    noisy_curve, "least_squares", lambda t, b: squares(misfit(t, b), [1, 0.1]), names=["gauss_newton", "nonlinear_ls"]
)
def fit(m, t, b):
    m.minimize(po.sum_squares(residual(m, t, b)))


@example(noisy_curve, "least_squares", lambda t, b: squares(misfit(t, b), [0, 0.1], method="lm"))
def levenberg_marquardt(m, t, b):
    m.minimize(po.sum_squares(residual(m, t, b, a=0)))


def nelder_mead(order):
    """The default method needs a gradient, which these norms lack."""
    return lambda t, b: least(lambda *v: np.linalg.norm(misfit(t, b)(v), order), 1, 0.1, method="Nelder-Mead")


@example(spiked_curve, "Nelder-Mead", nelder_mead(1))
def nonlinear_lad(m, t, b):
    m.minimize(po.norm1(residual(m, t, b)))


@example(noisy_curve, "Nelder-Mead", nelder_mead(np.inf))
def nonlinear_minimax(m, t, b):
    m.minimize(po.norm_inf(residual(m, t, b)))


def sample(rng, k):
    return {"a": rng.gamma(3, 0.5, 12 * k * k)}


def by_logarithm(a):
    """The product itself is too flat for SciPy to move."""
    return np.exp(-least(lambda x: np.sum((a - x) ** 2 + np.log(2 * np.pi)) / 2, a[0]))


@example(sample, "minimize", by_logarithm)
def likelihood(m, a):
    m.maximize(po.prod(po.exp(-((a - m.var("x", start=a[0])) ** 2) / 2) / np.sqrt(2 * np.pi)))


def gamma_fit(a):
    logs = np.log(a)

    def cost(shape, rate):
        return -np.sum(shape * np.log(rate) - special.gammaln(shape) + (shape - 1) * logs - rate * a)

    return -least(cost, 1, 1, bounds=[(1e-6, None)] * 2)


@example(sample, "minimize", gamma_fit)
def mle_gamma(m, a):
    shape, rate = (m.var(name, lower=1e-6, start=1) for name in ("shape", "rate"))
    m.maximize(po.sum(shape * po.log(rate) - po.lgamma(shape) + (shape - 1) * np.log(a) - rate * a))


def gaussian_fit(A, b):
    m, n = A.shape

    def cost(v):
        r, sigma = A @ v[:-1] - b, v[-1]
        value = m / 2 * np.log(2 * np.pi) + m * np.log(sigma) + r @ r / (2 * sigma**2)
        return value, np.append(r @ A / sigma**2, m / sigma - r @ r / sigma**3)

    return -optimize.minimize(cost, np.eye(n + 1)[-1], jac=True, bounds=[(None, None)] * n + [(1e-6, None)]).fun


@example(tall, "minimize", gaussian_fit)
def mle_gaussian(m, A, b):
    r, sigma = b - A @ weights(m, A), m.var("sigma", lower=1e-6, start=1)
    m.maximize(-len(b) / 2 * np.log(2 * np.pi) - len(b) * po.log(sigma) - po.sum_squares(r) / (2 * sigma**2))


def taught(rng, k):
    A, _ = design(rng, k)
    n = A.shape[1]
    return {"A": A, "b": np.tanh(A @ rng.normal(0, 1.4 / np.sqrt(n), (n, 2)) + [0.3, -0.2]) @ [1.5, -1]}


def backpropagation(A, b):
    def cost(w):
        W, c, v = w[:-8].reshape(-1, 4), w[-8:-4], w[-4:]
        H = np.tanh(A @ W + c)
        r = H @ v - b
        back = np.outer(r, v) * (1 - H**2)
        slope = np.concatenate([np.ravel(A.T @ back), back.sum(axis=0), r @ H])
        return r @ r / len(b) + 1e-4 * w @ w, 2 * slope / len(b) + 2e-4 * w

    return min(optimize.minimize(cost, start, jac=True).fun for start in starts(10, 4 * A.shape[1] + 8))


@example(taught, "minimize", backpropagation)
def neural_network(m, A, b):
    W, c, v = m.var("W", (A.shape[1], 4)), m.var("c", 4), m.var("v", 4)
    f = po.tanh(A @ W + c[None, :]) @ v
    m.minimize(po.mean((f - b) ** 2) + 1e-4 * (po.sum_squares(W) + po.sum_squares(c) + po.sum_squares(v)))


def cauchy_fit(A, b):
    """With a scale of 2, SciPy's Cauchy loss is four times Student's with ν = 4."""
    return squares(lambda x: A @ x - b, np.zeros(A.shape[1]), jac=lambda x: A.copy(), loss="cauchy", f_scale=2) / 4


@example(outliers, "least_squares", cauchy_fit)
def student_t(m, A, b):
    m.minimize(po.sum(po.student_t(A @ weights(m, A) - b, 4)))


def biweight_fit(A, b, x0):
    def cost(x):
        r = A @ x - b
        inside = np.maximum(1 - r**2 / 4, 0)
        return np.sum(1 - inside**3) * 2 / 3, (r * inside**2) @ A

    return optimize.minimize(cost, x0, jac=True).fun


def near_the_truth(A, b):
    return np.resize([4, -3, 0, 0], A.shape[1]) / np.sqrt(A.shape[1])


@example(extended(outliers, x0=near_the_truth), "minimize", biweight_fit)
def tukey(m, A, b, x0):
    m.minimize(po.sum(po.tukey(A @ weights(m, A, start=x0) - b, 2)))


def pixels(c, X, rotate):
    P = rotate(c[:, 0:3], X) + c[:, 3:6]
    u, v = -P[:, 0] / P[:, 2], -P[:, 1] / P[:, 2]
    r2 = u**2 + v**2
    zoom = c[:, 6] * (1 + c[:, 7] * r2 + c[:, 8] * r2**2)
    return zoom * u, zoom * v


def rotated(w, X):
    return Rotation.from_rotvec(w).apply(X)


def scene(rng, k):
    poses = rng.normal([0, 0, 0, 0, 0, -6], 0.4, (4 * k, 6))
    cameras, points = np.c_[poses, np.tile([500, -0.1, 0.02], (4 * k, 1))], rng.normal(size=(15 * k, 3))
    camera, point = np.indices((4 * k, 15 * k)).reshape(2, -1)
    x, y = np.round(pixels(cameras[camera], points[point], rotated), 2)
    obs = pd.DataFrame({"camera": camera, "point": point, "x": x, "y": y})
    return {"obs": obs, "cameras": rng.normal(cameras, 0.01), "points": rng.normal(points, 0.05)}


def cookbook(obs, cameras, points):
    """The pattern, the scaling and the tolerance are those of SciPy's cookbook."""
    camera, point, seen = obs.camera.to_numpy(), obs.point.to_numpy(), np.r_[obs.x, obs.y]

    def errors(v):
        C, X = v[: cameras.size].reshape(-1, 9), v[cameras.size :].reshape(-1, 3)
        return np.concatenate(pixels(C[camera], X[point], rotated)) - seen

    blocks = (camera, cameras), (point, points)
    half = sparse.hstack([sparse.kron(incidence(rows, len(X)).T, np.ones((1, X.shape[1]))) for rows, X in blocks])
    start = np.r_[cameras.ravel(), points.ravel()]
    return squares(errors, start, jac_sparsity=sparse.vstack([half, half]), x_scale="jac", ftol=1e-4) / 2


@example(scene, "least_squares", cookbook)
def bundle_adjustment(m, obs, cameras, points):
    C, X = m.var("C", cameras.shape, start=cameras), m.var("X", points.shape, start=points)
    x, y = pixels(C[obs.camera.to_numpy(), :], X[obs.point.to_numpy(), :], po.rotate)
    m.minimize(0.5 * (po.sum_squares(x - obs.x.to_numpy()) + po.sum_squares(y - obs.y.to_numpy())))
