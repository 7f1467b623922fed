"""The examples with `norm0`, `rank`, or a loss that levels off."""

from itertools import product

import numpy as np
from examples.gallery import A, answer, b, b_outliers, near, solve


def test_l0_regression():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((15, 10)) + random.standard_normal((15, 1)), 2 * random.standard_normal(15)
    supports = [np.array(kept) for kept in product([False, True], repeat=10)]
    costs = [np.sum((X[:, s] @ np.linalg.lstsq(X[:, s], y)[0] - y) ** 2) + s.sum() for s in supports]
    result = solve("l0_regression", {"A": X, "b": y})
    assert (result.to_dict()["class"], result.status, result.objective) == ("nonlinear", "optimal", near(min(costs)))
    assert solve("l0_regression", {"A": np.eye(15), "b": y, "mu": 2})["x"] == near(y * (y**2 > 2))


def test_transform_l0():
    assert np.flatnonzero(np.diff(answer("transform_l0")["x"])).tolist() == [29, 69]
    y, least = np.random.default_rng(0).standard_normal(40), [-1.0]
    for end in range(1, 41):
        least.append(min(least[k] + 1 + (end - k) * y[k:end].var() for k in range(end)))
    result = solve("transform_l0", {"b": y})
    assert (result.to_dict()["class"], result.status, result.objective) == ("nonlinear", "optimal", near(least[-1]))


def test_student_t_lasso():
    assert np.flatnonzero(np.abs(answer("student_t_lasso")["x"]) > 0.1).tolist() == [1, 4]
    for y in (b, b_outliers):
        data = {"A": A, "b": y, "mu": 1}
        result, x = solve("student_t_lasso", data), solve("lad_lasso", data)["x"]
        assert (result.to_dict()["class"], result.status) == ("nonlinear", "locally_optimal")
        assert result.objective <= np.log1p((A @ x - y) ** 2 / 4).sum() + np.abs(x).sum()


def test_low_rank_sparse():
    random = np.random.default_rng(0)
    W, E = random.standard_normal((30, 2)) @ random.standard_normal((2, 30)), 5.0 * (random.random((30, 30)) < 0.05)
    result = solve("low_rank_sparse", {"M": W + E})
    assert (result.to_dict()["class"], result.status) == ("nonlinear", "feasible")
    assert np.linalg.matrix_rank(result["W"]) == 2
    assert np.array_equal(result["E"] != 0, E != 0)
    assert result["W"] + result["E"] == near(W + E, 1e-10)
