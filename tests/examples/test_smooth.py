"""The least-squares and smooth examples, against closed forms, SciPy and scikit-learn."""

import numpy as np
import pytest
from examples.gallery import PLANTED, A, answer, b, b_outliers, classes, columns, near, numbers, solve, t, y
from scipy import optimize, stats
from scipy.spatial.transform import Rotation
from sklearn.linear_model import LogisticRegression

import plainopt as po

m, n = A.shape
FIT, (RSS,), *_ = np.linalg.lstsq(A, b)
TIGHT = {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}
DECAY, COVARIANCE = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y, [1, 0.1], **TIGHT)


def values(result):
    return np.array(list(result.variables.values()))


def robust_fit(loss, scale):
    return optimize.least_squares(lambda x: A @ x - b_outliers, FIT, loss=loss, f_scale=scale, **TIGHT).x


def logistic_fit(C):
    return LogisticRegression(C=C, fit_intercept=False, tol=1e-10).fit(A, classes).coef_[0]


def descent(name):
    """The iterates, their objectives, which must fall, and the steps between them."""
    history = solve(name, history=True).to_dict()["history"]
    objectives = np.array([entry["objective"] for entry in history])
    assert (np.diff(objectives) < 0).all()
    points = np.array([list(entry["variables"].values()) for entry in history])
    return points, objectives, np.array([entry["step"] for entry in history[1:]])


def test_general_form():
    assert values(answer("general_form")) == near([-(0.5**0.5)] * 2)


def test_linear_ls():
    assert answer("linear_ls")["x"] == near(FIT)
    assert answer("linear_ls").stderr["x"] == near(np.sqrt(RSS / (m - n) * np.diag(np.linalg.inv(A.T @ A))))


def test_underdetermined():
    assert answer("underdetermined").objective == near(0, 1e-12)
    assert answer("underdetermined").to_dict()["stderr"]["x"] == [None] * 3


def test_nonnegative_ls():
    assert answer("nonnegative_ls")["x"] == near(optimize.nnls(A, b)[0])


def test_nonlinear_ls():
    assert values(answer("nonlinear_ls")) == near(DECAY)
    assert list(answer("nonlinear_ls").stderr.values()) == near(np.sqrt(np.diag(COVARIANCE)))


def test_decay():
    result, k = answer("decay"), DECAY[1]
    assert [*values(result), result["half_life"]] == near([*DECAY, np.log(2) / k], 1e-5)
    assert result.stderr["half_life"] == near(np.log(2) / k**2 * np.sqrt(COVARIANCE[1, 1]))


def test_nonlinear_lad():
    assert values(answer("nonlinear_lad")) == near([PLANTED.AMPLITUDE, PLANTED.RATE])


def test_nonlinear_minimax():
    def residual(p):
        return y - p[0] * np.exp(-p[1] * t)

    within = {"type": "ineq", "fun": lambda p: np.r_[p[2] - residual(p), p[2] + residual(p)]}
    truth = optimize.minimize(lambda p: p[2], [*DECAY, 1], method="SLSQP", constraints=within, tol=1e-12)
    result = answer("nonlinear_minimax")
    assert [*values(result), result.objective] == near(truth.x)
    r = residual(values(result))
    assert np.count_nonzero(np.diff(np.sign(r[np.abs(r) > result.objective - 1e-6]))) >= 2


def test_ridge():
    assert answer("ridge")["x"] == near(np.linalg.solve(A.T @ A + 0.2 * np.eye(n), A.T @ b))


def test_likelihood():
    assert answer("likelihood")["x"] == near(numbers("sample").mean(), 1e-5)


def test_mle_gaussian():
    assert [*answer("mle_gaussian")["x"], answer("mle_gaussian")["sigma"]] == near([*FIT, np.sqrt(RSS / m)])


def test_mle_gamma():
    shape, _, scale = stats.gamma.fit(numbers("sample"), floc=0)
    assert values(answer("mle_gamma")) == near([shape, 1 / scale], 1e-5)


def test_huber():
    assert answer("huber")["x"] == near(robust_fit("huber", 1), 1e-5)
    assert solve("huber", {"b": b, "d": 100})["x"] == near(FIT)


def test_tukey():
    for result in (answer("tukey"), solve("tukey", {"x0": answer("lad")["x"]})):
        assert result["x"] == pytest.approx(PLANTED.WEIGHTS, abs=0.04)
        r = A @ result["x"] - b_outliers
        assert A.T @ (r * np.maximum(1 - r**2 / 4, 0) ** 2) == near(np.zeros(n), 1e-4)


def test_student_t():
    assert answer("student_t")["x"] == near(robust_fit("cauchy", 2), 1e-5)


def test_logistic():
    assert answer("logistic")["x"] == near(logistic_fit(np.inf), 1e-5)


def test_logistic_regression_on_separable_data_fails_and_says_why():
    result = solve("logistic", {"b": np.sign(A @ PLANTED.WEIGHTS + 1e-9)})
    assert result.status == "failed"
    assert "separa" in " ".join(result.warnings)


def test_logistic_l2():
    assert answer("logistic_l2")["x"] == near(logistic_fit(1 / (2 * 0.1)), 1e-5)


def test_finite_sum():
    assert answer("finite_sum")["x"] == near(logistic_fit(1 / (2 * 0.01 * m)), 1e-5)


def test_neural_network():
    def loss(W, c, v):
        error = np.tanh(A @ W + c) @ v - numbers("b_network")
        return np.mean(error**2) + 1e-4 * (np.sum(W**2) + c @ c + v @ v)

    assert loss(**answer("neural_network").variables) <= loss(**PLANTED.NETWORK)


def test_energy():
    nodes = np.linspace(0, 1, 21)
    assert answer("energy")["u"] == near(nodes * (1 - nodes) / 2)


def test_sketched_ls():
    G = po.parse("var x; minimize x^2; show G = randn(40, 80, seed=1)").solve()["G"]
    assert answer("sketched_ls")["x"] == near(np.linalg.lstsq(G @ A, G @ b)[0])
    assert RSS < answer("sketched_ls")["full"] < 1.5 * RSS  # 1 + n / (k - n - 1) = 1.11 times, on average.


def test_randomised_svd():
    assert answer("randomised_svd").objective == near(0)
    assert solve("randomised_svd", {"k": 3}).objective >= np.sum(np.linalg.svdvals(numbers("A_rank5"))[3:] ** 2)


def test_cur():
    M = numbers("A_rank5")
    assert answer("cur")["U"] == near(np.linalg.pinv(M[:, [1, 4, 7]]) @ M @ np.linalg.pinv(M[::5]))


def test_rosenbrock():
    assert values(answer("rosenbrock")) == near([1, 1])


def test_bundle_adjustment():
    result, (camera, point, *pixels) = answer("bundle_adjustment"), columns("sightings")
    c = result["C"][camera.astype(int)]
    P = Rotation.from_rotvec(c[:, :3]).apply(result["X"][point.astype(int)]) + c[:, 3:6]
    p = -P[:, :2].T / P[:, 2]
    r2 = np.sum(p**2, axis=0)
    errors = c[:, 6] * (1 + c[:, 7] * r2 + c[:, 8] * r2**2) * p - pixels
    # The planted scene misses each pixel only by its rounding to two decimals.
    assert np.sqrt(np.mean(errors**2)) <= 0.01 / np.sqrt(12)


def test_steepest_descent():
    points, objectives, steps = descent("steepest_descent")
    gradients = points[:-1] * [1, 10]
    assert points[-1] == near([0, 0], 1e-4)
    assert np.diff(points, axis=0) == near(-steps[:, None] * gradients)
    assert (np.diff(objectives) <= -1e-4 * steps * np.sum(gradients**2, axis=1)).all()


def test_exact_line_search():
    points, _, steps = descent("exact_line_search")
    assert steps == near(2 / 11)
    assert points == near(np.array([(9 / 11) ** k * np.array([10, (-1) ** k]) for k in range(len(points))]))
    assert points[-1] == near([0, 0], 1e-4)


def test_newton():
    errors = np.linalg.norm(descent("newton")[0] - 1, axis=1)
    assert errors[-1] <= 1e-6
    assert (errors[-3:] <= 100 * errors[-4:-1] ** 2 + 1e-15).all()
    assert solve("steepest_descent", method="newton").iterations == 1


def test_gauss_newton():
    points, _, steps = descent("gauss_newton")
    e = np.exp(-0.1 * t)
    assert points[1] - points[0] == near(steps[0] * np.linalg.lstsq(np.c_[e, -t * e], y - e)[0])
    assert points[-1] == near(DECAY, 1e-5)
    with pytest.raises(po.ModelError, match="squares"):
        solve("local_global", method="gauss_newton")


def test_levenberg_marquardt():
    assert descent("levenberg_marquardt")[0][-1] == near(DECAY, 1e-5)


def test_local_global():
    lowest, _, local = np.sort(np.roots([4, 0, -6, 1]))
    result = solve("local_global", starts=20)
    assert [answer("local_global")["x"], result["x"]] == near([local, lowest])
    assert result.status == "locally_optimal"
