"""The sparse and constrained regressions, against closed forms, scikit-learn, CVXPY and each other."""

import cvxpy as cp
import numpy as np
import pytest
from examples.gallery import (
    PATHS,
    PLANTED,
    A,
    answer,
    b,
    b_outliers,
    least,
    numbers,
    same_point,
    same_value,
    soft_threshold,
    solve,
)
from numpy.linalg import norm
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, Lasso, QuantileRegressor

import plainopt as po

A_wide, b_wide, b_groups, b_steps = map(numbers, ["A_wide", "b_wide", "b_groups", "b_steps"])
# The members of a group need not be neighbours.
IDENTITY = {"A": np.eye(6), "b": np.array([3, 0.3, -4, -0.2, 2, 0.25]), "g": np.array([0, 1, 0, 1, 2, 0])}


def lasso(A, b, mu):
    return Lasso(alpha=mu / len(b), fit_intercept=False, tol=1e-12, max_iter=10**5).fit(A, b).coef_


def block_threshold(v, g, mu):
    lengths = np.sqrt(np.bincount(g, v**2))
    return v * (1 - np.minimum(mu * np.sqrt(np.bincount(g)) / np.maximum(lengths, 1e-300), 1))[g]


def group_norm(x, g):
    return sum(np.sqrt(np.sum(g == label)) * cp.norm2(x[g == label]) for label in np.unique(g))


def test_lasso():
    assert answer("lasso")["x"] == same_point(lasso(A_wide, b_wide, 0.1))
    assert solve("lasso", {"A": np.eye(3), "b": [2, -0.3, -1], "mu": 0.5})["x"] == same_point([1.5, 0, -0.5])
    assert solve("lasso", {"mu": 1.01 * np.abs(A_wide.T @ b_wide).max()})["x"] == same_point(0)


def test_lasso_ball():
    x = lasso(A_wide, b_wide, 2)
    result = solve("lasso_ball", {"sigma": norm(x, 1)})
    assert result["x"] == same_point(x)
    assert result.duals["ball"] == same_point(-2)


def test_lasso_noise():
    x = lasso(A_wide, b_wide, 2)
    assert solve("lasso_noise", {"nu": norm(A_wide @ x - b_wide)})["x"] == same_point(x)


def test_splitting():
    result, x = answer("splitting"), lasso(A_wide, b_wide, 0.1)
    assert result.objective == same_value(0.5 * norm(A_wide @ x - b_wide) ** 2 + 0.1 * norm(x, 1))
    assert np.abs(result.duals["copy"]).max() == same_point(0.1)
    assert np.asarray(result.duals["copy"])[x != 0] == same_point(-0.1 * np.sign(x[x != 0]))


def test_sqrt_lasso():
    x = answer("sqrt_lasso")["x"]
    assert x == same_point(lasso(A, b, 0.5 * norm(A @ x - b)))


def test_mixed_loss_lasso():
    x = cp.Variable(4)
    r = A @ x - b_outliers
    assert answer("mixed_loss_lasso").objective == same_value(least((cp.norm2(r) + cp.norm1(r) + cp.norm1(x)) / 2))
    assert solve("mixed_loss_lasso", {"w": 0, "b": b}).objective == same_value(answer("sqrt_lasso").objective)
    assert solve("mixed_loss_lasso", {"w": 1, "mu": 1}).objective == same_value(answer("lad_lasso").objective)


def test_elastic_net():
    truth = ElasticNet(alpha=1.5 / 20, l1_ratio=1 / 1.5, positive=True, tol=1e-12, max_iter=10**5).fit(A_wide, b_wide)
    assert answer("elastic_net")["x"] == same_point(truth.coef_)
    assert answer("elastic_net")["c"] == same_point(truth.intercept_)


def test_group_lasso():
    x = cp.Variable(40)
    optimum = least(0.5 * cp.sum_squares(A_wide @ x - b_groups) + 0.1 * group_norm(x, PLANTED.GROUPS))
    assert answer("group_lasso").objective == same_value(optimum)
    truth = block_threshold(IDENTITY["b"], IDENTITY["g"], 0.5)
    assert solve("group_lasso", IDENTITY | {"mu": 0.5})["x"] == same_point(truth)
    assert solve("group_lasso", {"b": b_wide, "g": np.arange(40)})["x"] == same_point(lasso(A_wide, b_wide, 0.1))


def test_sparse_group_lasso():
    x = cp.Variable(40)
    optimum = least(0.5 * cp.sum_squares(A_wide @ x - b_groups) + 0.1 * (group_norm(x, PLANTED.GROUPS) + cp.norm1(x)))
    assert answer("sparse_group_lasso").objective == same_value(optimum)
    truth = block_threshold(soft_threshold(IDENTITY["b"], 0.28), IDENTITY["g"], 0.5)
    assert solve("sparse_group_lasso", IDENTITY | {"mu1": 0.5, "mu2": 0.28})["x"] == same_point(truth)


def test_huber_group():
    result, x = answer("huber_group"), cp.Variable(4)
    loss = cp.sum(cp.huber(A @ x - b_outliers, 0.5)) / 2  # CVXPY's is twice ours.
    assert result.objective == same_value(least(loss + 5 * group_norm(x, np.array([0, 0, 1, 1]))))
    assert np.sign(result["x"].round(3)) == same_point(np.sign(PLANTED.WEIGHTS))


def test_transform_l1():
    x = cp.Variable(40)
    optimum = least(cp.sum_squares(A_wide @ x - b_steps) + cp.norm1(cp.diff(x)))
    assert answer("transform_l1").objective == same_value(optimum)
    assert solve("transform_l1", {"A": np.eye(4), "b": [1, 5, -2, 4], "mu": 100})["x"] == same_point([2, 2, 2, 2])


def test_fused_lasso():
    x = cp.Variable(40)
    optimum = least(0.5 * cp.sum_squares(A_wide @ x - b_steps) + 0.1 * cp.norm1(x) + 0.5 * cp.norm1(cp.diff(x)))
    assert answer("fused_lasso").objective == same_value(optimum)
    # Each level of two entries moves mu2 / 2 towards the other, and then mu1 towards 0.
    step = solve("fused_lasso", {"A": np.eye(4), "b": [0, 0, 3, 3], "mu1": 0.5, "mu2": 0.5})
    assert step["x"] == same_point([0, 0, 2.25, 2.25])


def test_ridge_ball():
    mu = 10
    x = np.linalg.solve(A.T @ A + 2 * mu * np.eye(4), A.T @ b)
    result = solve("ridge_ball", {"sigma": norm(x)})
    assert result["x"] == same_point(x)
    assert result["x"] == same_point(solve("ridge", {"mu": mu})["x"])
    assert result.duals["ball"] == same_point(-2 * mu * norm(x))


def test_simplex_ls():
    # On the simplex A x − b is (A − b 1ᵀ) x, so the answer is a nonnegative least-squares solution, rescaled.
    x = nnls(np.r_[A_wide - b_wide[:, None], np.ones((1, 40))], np.r_[np.zeros(20), 1])[0]
    assert answer("simplex_ls")["x"] == same_point(x / x.sum())
    assert solve("simplex_ls", {"A": np.eye(3), "b": [1, 0.6, -1]})["x"] == same_point([0.7, 0.3, 0])


def test_quantile():
    result = answer("quantile")
    r = b - QuantileRegressor(quantile=0.75, alpha=0).fit(A, b).predict(A)
    assert result.objective == same_value(np.maximum(0.75 * r, -0.25 * r).sum())
    above = b - A @ result["x"] - result["c"]
    assert np.mean(above < -1e-3) <= 0.75 <= np.mean(above < 1e-3)


def test_poisson_l1():
    result, x, c = answer("poisson_l1"), cp.Variable(4), cp.Variable()
    z = A @ x + c
    assert result.objective == same_value(least(cp.sum(cp.exp(z)) - numbers("counts") @ z + 25 * cp.norm1(x)))
    assert np.sign(result["x"].round(3)) == same_point(np.sign(PLANTED.WEIGHTS))
    assert solve("poisson_l1", {"mu": 1000})["c"] == same_point(np.log(numbers("counts").mean()))


def test_lasso_holdout():
    """The noise has variance 1, and five of the weights are planted."""
    path = po.load(PATHS["lasso_holdout"]).sweep({"mu": np.geomspace(100, 0.1, 16)})
    best = path[int(path["held_out"].argmin())]
    assert best["held_out"] < 2 < min(path["held_out"][[0, -1]])
    assert best["x"] == pytest.approx([3, -2, 2, 1, -1] + [0] * 95, abs=0.45)
