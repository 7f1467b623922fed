"""The linear examples, against closed forms, SciPy and CVXPY."""

import cvxpy as cp
import numpy as np
from examples.gallery import DATA, PLANTED, A, answer, b, b_outliers, classes, columns, near, numbers, solve
from scipy.optimize import linprog
from scipy.sparse import csgraph

ONES = {"A": np.ones((5, 1)), "b": [1, 2, 4, 8, 30]}
tail, head, replies = columns("edges", int)


def least_deviations(A, b):
    """By the dual, whose multipliers are the fit."""
    return -linprog(-b, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=(-1, 1)).eqlin.marginals


def hops(usable):
    graph = np.zeros((10, 10))
    graph[tail, head] = usable
    return csgraph.shortest_path(graph, unweighted=True)


def test_production():
    result = answer("production")
    assert result.objective == near(1700)
    assert result.variables == near({"甲": 20, "乙": 20, "丙": 0})
    assert result.duals == near({"A": 5, "B": 10})


def test_slack():
    result = answer("slack")
    assert [result.objective, *result["x"], *result["u"]] == near([1700, 20, 20, 0, 0, 0])


def test_lad():
    assert answer("lad")["x"] == near(least_deviations(A, b_outliers))
    assert solve("lad", ONES)["x"] == near([4])


def test_laplace():
    for result in (answer("laplace"), solve("laplace", {"scale": 7})):
        assert result["x"] == near(least_deviations(A, b_outliers))


def test_minimax():
    result = answer("minimax")
    assert np.isclose(np.abs(b - A @ result["x"]), result.objective).sum() >= A.shape[1] + 1
    assert solve("minimax", ONES)["x"] == near([15.5])


def test_epigraph():
    x = cp.Variable(4)
    optimum = cp.Problem(cp.Minimize(cp.norm_inf(b - A @ x))).solve()
    assert [answer("epigraph").objective, answer("minimax").objective] == near([optimum, optimum])


def test_lad_lasso():
    assert answer("lad_lasso")["x"] == near(least_deviations(np.r_[A, np.eye(4)], np.r_[b_outliers, np.zeros(4)]))


def test_relax_l0():
    assert answer("relax_l0")["x"] == near(PLANTED.SPARSE)
    assert "relax" in str(answer("relax_l0")).lower()


def test_relax_binary():
    whole, relaxed = answer("relax_binary"), solve("relax_binary", relax=True)
    assert [whole.objective, *whole["x"]] == near([220, 0, 1, 1])
    assert [relaxed.objective, *relaxed["x"]] == near([240, 1, 1, 2 / 3])


def test_svm_l1():
    x, y = cp.Variable(4), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(classes, A @ x + y)))
    assert answer("svm_l1").objective == near(cp.Problem(cp.Minimize(cp.norm1(x) + loss)).solve())
    assert np.sign(solve("svm_l1", {"mu": 0.1})["x"].round(9)) == near(np.sign(PLANTED.WEIGHTS))


def test_shortest_path():
    result = answer("shortest_path")
    assert result.objective == near(hops(replies >= 2)[0, 5])
    assert result["f"] == near(result["f"].round())


def test_closeness():
    assert answer("closeness")["d"] == near(hops(True))
    assert answer("closeness")["closeness"] == near(9 / hops(True).sum(axis=1))


def test_sampled_feasibility():
    result = answer("sampled_feasibility")
    excess = A @ result["x"] - (b + 1)
    assert excess[:60:10].max() <= 1e-9
    assert result["worst"] == near(excess.max())
    assert solve("sampled_feasibility", {"rows": np.arange(len(b))})["worst"] <= 1e-9
    assert linprog(np.zeros(4), A[:40], b[:40] - 1, bounds=(None, None)).status == 2  # Infeasible.
    assert solve("sampled_feasibility", {"rows": np.arange(40), "b": b - 1}).status == "infeasible"


def test_bellman_lp():
    P, r, V = np.load(DATA / "transitions.npy"), numbers("rewards"), np.zeros(6)
    for _ in range(300):
        Q = r + 0.9 * P @ V
        V = Q.max(axis=0)
    assert answer("bellman_lp")["V"] == near(V)
    assert answer("bellman_lp")["action"] == near(Q.argmax(axis=0))
