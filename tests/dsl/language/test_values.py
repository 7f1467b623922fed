"""What statements mean, against values worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import plainopt as po

SETS = """
set P = {"p", "q"}; set Q = {"q", "p"}; set C = {"a", "b"}; set T = 1..3; set E = {("p", "q"), ("q", "p"), ("p", "p")}
param c[P] = [1, 2]; param d[Q] = [20, 10]; param u[T] = [5, 6, 8]; param w[E] = [1, 2, 4]; param a = [10, 20, 30]
param W = read("wide.csv", key="row"); param obs = read("obs.csv"); param plants = read("plants.csv", key="plant")
"""
WIDE = {"p": {"a": 4, "b": 3}, "q": {"a": 2, "b": 1}}

pytestmark = pytest.mark.usefixtures("files")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c + d", {"p": 11, "q": 22}),
        ("c @ d", 50),
        ("c + [1, 0]", {"p": 2, "q": 2}),
        ("[c, d]", [{"p": 1, "q": 2}, {"p": 10, "q": 20}]),
        ('[{"p": 1, "q": 2}, {"q": 4, "p": 3}]', [{"p": 1, "q": 2}, {"p": 3, "q": 4}]),
        ("c[d > 15]", {"q": 2}),
        ("W * c[:, None]", {"p": {"a": 4, "b": 3}, "q": {"a": 4, "b": 2}}),
        ("shift(u, 1, fill=0)", {"1": 0, "2": 5, "3": 6}),
        ("roll(u, 1)", {"1": 8, "2": 5, "3": 6}),
        ("[u[t] - u[t - 1] for t in T if t > 1]", [1, 2]),
        ("[sum(w[i, j] for (i, j) in E) for i in P]", {"p": 5, "q": 2}),
        ("[sum(w[e] for e in E if e[1] == i) for i in P]", {"p": 6, "q": 1}),
        ("[sum(w[j, i] for j in P if (j, i) in E) for i in P]", {"p": 6, "q": 1}),
        ("[sum(a[:t]) for t in T]", {"1": 10, "2": 30, "3": 60}),
        ("sum(a for t in T if t > 3)", [0, 0, 0]),
        ('P union {"z", "p"}', ["p", "q", "z"]),
        ('len(T union {"1", "z"})', 4),
        ("{(i, j) for i in P, j in P if i != j}", [["p", "q"], ["q", "p"]]),
        ("0.5 a' @ outer(a, [1, 0]) @ [1, 1]", 700),
        ("[1j, 2]' @ [1j, 2] - [1j, 2].T @ [1j, 2]", {"re": 2, "im": 0}),
        ('W["p", "a"] + W["b"]["q"] + plants["Diego"]', 605),
        ("obs[not missing(obs.y)].y", [1, 5, 7]),
        ("obs.run", ["a", "b", "a", ""]),
        ("obs.t[obs.ok]", [0, 2]),
        ("obs.t == obs.z", [1, 0, 1, 0]),
        ("unique(obs[:3].run)", ["a", "b"]),
        ('read("ids.csv", key="k").v', {"01": 1, "NA": 2, "3": 5}),
        ('u + read("numbered.csv", key="k").v', {"1": 15, "2": 26, "3": 38}),
    ],
)
def test_expressions(shown, text, expected):
    assert shown(f"{SETS}show v = {text}") == expected


@pytest.mark.parametrize(
    ("declaration", "data", "expected"),
    [
        ("v[P, C] = W", None, WIDE),
        ('v[P, C] = read("wide.csv")', None, WIDE),
        ('v[P, C] = {"q": {"b": 1, "a": 2}, "p": {"a": 4, "b": 3}}', None, WIDE),
        ('v[P, C] = {"p": {"a": 1}, "q": {"b": 4}} default 0', None, {"p": {"a": 1, "b": 0}, "q": {"a": 0, "b": 4}}),
        ('v[P, 2] = {"q": [1, 2]} default 0', None, {"p": [0, 0], "q": [1, 2]}),
        ("v[P, C]", pd.DataFrame([[1, 2], [3, 4]], ["q", "p"], ["b", "a"]), WIDE),
        ("v[P, C]", pd.DataFrame([[3, 4], [1, 2]], columns=["b", "a"]), WIDE),
        ("v[P, C]", pd.DataFrame([[4, 3], [2, 1]]), WIDE),
        ("v[P, C]", {"i": list("qqpp"), "j": list("baba"), "value": [1, 2, 3, 4]}, WIDE),
        ("v[P, C]", {"q": {"b": 1, "a": 2}, "p": {"a": 4, "b": 3}}, WIDE),
        ("v[P, 2]", {"q": [1, 2], "p": [3, 4]}, {"p": [3, 4], "q": [1, 2]}),
        ("v[P]", pd.Series({"q": 1, "p": 2}), {"p": 2, "q": 1}),
        ("v[P]", pd.Series({"q": "north", "p": "south"}), {"p": "south", "q": "north"}),
        ("v[P]", {"q": "north", "p": "south"}, {"p": "south", "q": "north"}),
        ("v[n, 2n]", np.ones((1, 2)), [[1, 1]]),
        ("v[3]", 7, [7, 7, 7]),
        ('v = read("absent.csv", key="k")', "numbered.csv", {"3": 30, "1": 10, "2": 20}),
    ],
)
def test_params(shown, declaration, data, expected):
    assert shown(f"{SETS}param {declaration}\nshow v = v", None if data is None else {"v": data}) == expected


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_truths_are_a_mask_and_numbers_an_index(shown, kind):
    text = "param k\nshow v = [10, 20, 30][k]"
    assert shown(text, {"k": kind([True, False, True])}) == [10, 30]
    assert shown(text, {"k": kind([1, 0, 1])}) == [20, 10, 20]


def test_an_indexed_let_is_looked_up_by_value(shown):
    assert shown("let d[k in [1, 0]] = 10k\nlet f(t, w) = t * w\nshow v = f(d[1], 2)") == 20


def test_entries_of_a_large_sparse_matrix(shown):
    text = "param A[n, n]\nshow v = sum(A[i, i] for i in range(n)) + sum(A[:, [1, 2]])"
    assert shown(text, {"A": sparse.eye_array(20_000)}) == 20_002


def test_show_takes_variables_for_data():
    text = f"{SETS}var x[P]; minimize sum_squares(x - d); show k = argmax(x); show m = x[x > 15]"
    assert po.parse(text).solve().to_dict()["shown"] == {"k": "q", "m": {"q": pytest.approx(20)}}


@pytest.mark.parametrize(
    ("text", "duals"),
    [
        ("var x[P]; minimize c @ x; s.t. k: x[p] >= 1 for p in Q", {"p": 1, "q": 2}),
        ("var x[P, C]; minimize sum(W * x); s.t. k: x[p, :] >= 1 for p in P", WIDE),
        ("var x[3]; minimize a @ x; s.t. k: 0 <= x[i] <= 4 for i in range(3)", [[-10, -20, -30], [0, 0, 0]]),
        ("var x[3] >= 0; minimize a @ x; s.t. k: x[:t] >= 1 / t for t in 1..2", {"1": [10], "2": [0, 20]}),
        ("var x[3] >= 0; minimize a @ x; s.t. k: x >= [-inf, 1, -inf]", [0, 20, 0]),
        ("var x[P]; minimize c @ x; s.t. k: x[d == n] >= 1 for n in {10, 20}", {"10": {"p": 1}, "20": {"q": 2}}),
    ],
)
def test_duals_are_laid_out_like_their_constraint(text, duals):
    assert po.parse(SETS + text).solve().to_dict()["duals"]["k"] == duals


def test_arrays_follow_the_variables_order():
    result = po.parse(f"{SETS}var x[P]; minimize c @ x; s.t. k: d <= x; show v = d * x").solve()
    assert result.duals["k"].tolist() == [-1, -2]
    assert result["v"].tolist() == [100, 400]


def test_a_tuple_that_no_index_matches_is_named():
    text = """param routes = read("routes.csv", key=["plant", "shop"]); set R = keys(routes); var x[R] >= 0
        s.t. sum(x[p, s] for (p, s) in R) <= 1 for p in {"Diego", "Seatle"}"""
    (warning,) = po.parse(text).solve().to_dict()["warnings"]
    assert '("Seattle", "NY"), ("Seattle", "Chi")' in warning


def test_a_tuple_that_a_condition_leaves_out_is_no_slip():
    text = f'{SETS}var x[E] >= 0; s.t. sum(x[i, j] for (i, j) in E) <= 1 for i in P if i != "q"'
    assert po.parse(text).solve().to_dict()["warnings"] == []


def test_a_bound_by_pairs_of_labels():
    text = f'{SETS}var x[P, C] >= {{"q": {{"b": 1, "a": 2}}, "p": {{"a": 4, "b": 3}}}}; minimize sum(x)'
    assert po.parse(text).solve().to_dict()["variables"]["x"] == WIDE


def test_a_gap_that_is_not_used_is_harmless():
    result = po.parse(f"{SETS}var k; minimize sum_squares((k * obs.t - obs.y)[[0, 2, 3]])").solve()
    assert result["k"] == pytest.approx((2 * 5 + 3 * 7) / (4 + 9))


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        (
            'param v; set P = keys(v); var x[P] >= v; minimize x["a"]',
            [({"a": 1, "b": 2}, 1), ({"b": 1, "a": 2}, 2), ({"a": 3}, 3), (pd.DataFrame({"y": [4, 5]}, ["b", "a"]), 5)],
        ),
        (
            "param v; var x >= sum([1, 2, 4][v]); minimize x",
            [([1, 0, 1], 5), ([1, 1, 1], 6), ([True, True, True], 7), ([True, False, False], 1), (2, 4)],
        ),
        (
            'param v; var x >= sum(v.y[v.g == "a"]); minimize x',
            [({"g": ["a", "b"], "y": [1, 2]}, 1), ({"g": ["b", "a"], "y": [1, 2]}, 2), ({"g": ["a"], "y": [3]}, 3)],
        ),
        ("param v; var x <= 9; maximize x; s.t. x <= v", [(1, 1), (np.inf, 9), (2, 2)]),
        ("set v = {1}; var x[v] >= 1; minimize sum(k * x[k] for k in v)", [([1, 2], 3), ([1, 3], 4), (range(5), 10)]),
        ("param v; var x[2] >= 1; minimize sum(v @ x)", [(np.eye(2), 2), (3 * sparse.eye_array(2), 6), ([[1, 3]], 4)]),
    ],
)
def test_one_model_solves_each_new_data_afresh(text, runs):
    model = po.parse(text)
    for data, objective in runs + runs[::-1]:
        assert model.solve({"v": data}).objective == pytest.approx(objective)


def test_inputs_are_left_as_they_were():
    A, b = np.array([[1.0, 0], [0, 1], [np.nan, 1]]), np.array([1.0, 2, np.nan])
    A.flags.writeable = b.flags.writeable = False
    text = "param A[m, n]; param b[m]; var x[n]; minimize sum_squares((A @ x - b)[:2])"
    assert po.parse(text).solve({"A": A, "b": b})["x"] == pytest.approx([1, 2])


def test_sums_under_a_mask_for_each_row_are_built_at_once():
    tail, f = np.array([0, 2, 2, 4, 0]), np.array([1.0, 2, 4, 8, 16])
    model = po.parse("param tail; param f; var x[5] >= 0; minimize sum(x); x[v] >= sum(f[tail == v]) for v in range(5)")
    assert model.solve({"tail": tail, "f": f})["x"] == pytest.approx(np.bincount(tail, f))
    assert model.solve({"tail": tail[::-1], "f": f})["x"] == pytest.approx(np.bincount(tail[::-1], f))
