"""The convex examples on matrices, against closed forms, scikit-learn, CVXPY and planted answers."""

import cvxpy as cp
import numpy as np
import pytest
from examples.gallery import PATHS, PLANTED, answer, least, numbers, same_point, same_value, solve
from numpy.linalg import inv, norm
from sklearn.covariance import graphical_lasso

import plainopt as po

S = np.cov(numbers("Y").T, ddof=0)


def test_precision_mle():
    assert answer("precision_mle")["X"] == same_point(inv(S))
    assert answer("precision_mle").objective == same_value(-np.linalg.slogdet(S)[1] - 5)


def test_graphical_lasso():
    truth = graphical_lasso(S + 0.1 * np.eye(5), 0.1, tol=1e-10, enet_tol=1e-12)[1]
    assert answer("graphical_lasso")["X"] == same_point(truth)
    excess, kept = inv(answer("graphical_lasso")["X"]) - S, truth != 0
    assert not kept.all()
    assert np.abs(excess).max() == same_point(0.1)
    assert excess[kept] == same_point(0.1 * np.sign(truth[kept]))


def test_precision_fit():
    assert answer("precision_fit")["X"] == same_point(inv(S))
    X = cp.Variable((5, 5), PSD=True)
    optimum = least(cp.norm(S @ X - np.eye(5), "fro") + 0.4 * cp.sum(cp.abs(X)))
    assert solve("precision_fit", {"lambda": 0.4}).objective == same_value(optimum)


@pytest.mark.parametrize("weight", [0.1, 1.5])
def test_precision_fit_with_an_l1_loss(weight):
    text = PATHS["precision_fit"].read_text(encoding="utf-8").replace("norm_fro", "norm1")
    result, X = po.parse(text).solve({"S": S, "lambda": weight}), cp.Variable((5, 5), PSD=True)
    assert result.objective == same_value(least(cp.sum(cp.abs(S @ X - np.eye(5)) + weight * cp.abs(X))))


def test_robust_pca():
    spikes = numbers("M_spikes") - PLANTED.RANK_TWO
    assert np.mean(spikes != 0) == 0.05
    assert answer("robust_pca")["W"] == same_point(PLANTED.RANK_TWO)
    assert answer("robust_pca")["E"] == same_point(spikes)


def test_matrix_completion():
    assert answer("matrix_completion")["X"] == same_point(PLANTED.RANK_TWO[:20, :20])


def test_sampled_product():
    w = norm(numbers("A_wide"), axis=1) * norm(numbers("A_rank5"), axis=1)
    assert answer("sampled_product")["p"] == same_point(w / w.sum())
    assert answer("sampled_product").objective == same_value(w.sum() ** 2)
