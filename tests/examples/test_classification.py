"""The convex classifiers, against scikit-learn and CVXPY."""

import cvxpy as cp
import numpy as np
from examples.gallery import A, answer, classes, least, numbers, same_point, same_value, solve
from sklearn.svm import SVC


def machine(labels, C):
    return SVC(kernel="linear", C=C, tol=1e-9).fit(A, labels)


def test_logistic_l1():
    x = cp.Variable(4)
    optimum = least(cp.sum(cp.logistic(-cp.multiply(classes, A @ x))) + cp.norm1(x))
    assert answer("logistic_l1").objective == same_value(optimum)
    threshold = np.abs(A.T @ classes).max() / 2
    assert solve("logistic_l1", {"lambda": 1.01 * threshold})["x"] == same_point(0)
    assert np.abs(solve("logistic_l1", {"lambda": 0.9 * threshold})["x"]).max() > 0.01


def test_multinomial():
    chosen = np.eye(3)[numbers("classes_three").astype(int)]
    X, c = cp.Variable((4, 3)), cp.Variable((1, 3))
    Z = A @ X + np.ones((len(A), 1)) @ c
    loss = cp.sum(cp.log_sum_exp(Z, axis=1)) - cp.sum(cp.multiply(chosen, Z))
    assert answer("multinomial").objective == same_value(least(loss + 2 * cp.sum(cp.abs(X))))
    # With every weight at 0, the intercepts give the classes' shares.
    logs = np.log(chosen.sum(axis=0))
    assert solve("multinomial", {"mu": 100})["c"] == same_point(logs - logs.mean())


def test_svm_hard():
    result, truth = answer("svm_hard"), machine(numbers("classes_separable"), 1e6)
    assert [*result["x"], result["y"]] == same_point([*truth.coef_[0], *truth.intercept_])
    assert result["margin"] == same_point(1 / np.linalg.norm(truth.coef_))
    duals = np.bincount(truth.support_, np.abs(truth.dual_coef_[0]), len(A))
    assert np.asarray(result.duals["side"]) / duals.max() == same_point(duals / duals.max())
    assert solve("svm_hard", {"b": classes}).status == "infeasible"


def test_svm_soft():
    for result, mu in ((answer("svm_soft"), 1), (solve("svm_soft", {"mu": 0.1}), 0.1)):
        truth = machine(classes, mu)
        assert [*result["x"], result["y"]] == same_point([*truth.coef_[0], *truth.intercept_])


def test_svm_hinge():
    assert answer("svm_hinge").objective == same_value(answer("svm_soft").objective)
    assert answer("svm_hinge")["x"] == same_point(machine(classes, 1).coef_[0])
