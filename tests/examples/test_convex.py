"""The convex examples, against closed forms, scikit-learn and planted answers."""

import numpy as np
from examples.gallery import PLANTED, answer, near, numbers, solve
from sklearn.linear_model import Lasso


def test_lasso():
    A, b = numbers("A_wide"), numbers("b_wide")
    truth = Lasso(alpha=0.1 / len(b), fit_intercept=False, tol=1e-12, max_iter=10**5).fit(A, b).coef_
    assert answer("lasso")["x"] == near(truth, 1e-5)
    assert solve("lasso", {"A": np.eye(3), "b": [2, -0.3, -1], "mu": 0.5})["x"] == near([1.5, 0, -0.5])
    assert solve("lasso", {"mu": 1.01 * np.abs(A.T @ b).max()})["x"] == near(0)


def test_phaselift():
    result, signal = answer("phaselift"), PLANTED.SIGNAL
    assert result["X"] == near(np.outer(signal, signal.conj()), 1e-5)
    assert result["x"] * np.exp(1j * np.angle(np.vdot(result["x"], signal))) == near(signal, 1e-5)
