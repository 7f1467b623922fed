import itertools
import signal
import threading

import numpy as np
import pytest
from scipy import optimize

import plainopt as po

PRODUCTION = """param c = [40, 45, 24]; param limit = [100, 120, 5]; var x[3] >= 0; maximize c' @ x
subject to A: [2, 3, 1] @ x <= limit[0]; B: [3, 3, 2] @ x <= limit[1]; floor: limit[2] <= x[0]"""


def solved(text, data=None, **options):
    return po.parse(text).solve(data, **options)


@pytest.mark.parametrize("options", [{}, {"method": "interior_point"}, {"backend": "cvxpy"}, {"backend": "newton"}])
@pytest.mark.parametrize(("sense", "sign"), [("maximize", 1), ("minimize -1 *", -1)])
def test_duals_have_the_same_sign_under_every_backend(sense, sign, options):
    text = f"var x, y, z >= 0; {sense} (5x + 3y + z); s.t. most: x <= 6; least: z >= 2; total: 10 == x + y + z"
    result = solved(text, **options)
    assert result.status == "optimal"
    assert result.duals == pytest.approx({"most": 2 * sign, "least": -2 * sign, "total": -3 * sign}, abs=1e-6)


def test_the_planners_report():
    result = solved(PRODUCTION)
    assert result.slack == pytest.approx({"A": 0, "B": 0, "floor": 15})
    assert result.reduced_costs["x"] == pytest.approx([0, 0, -1])
    assert result.ranges["x"] == pytest.approx(np.array([[39, 45], [40, 48], [-np.inf, 25]]))
    assert np.array([result.ranges[name] for name in ("A", "B", "floor")]) == pytest.approx(
        np.array([[80, 115], [105, 150], [-np.inf, 20]])
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sense", ["minimize", "maximize"])
def test_the_plan_and_the_duals_hold_inside_their_ranges_and_not_beyond(seed, sense):
    random = np.random.default_rng(seed)
    A, c = random.uniform(0.2, 1, (5, 4)) * 10.0 ** (3 * seed - 4), random.normal(size=4)
    b = A @ np.ones(4) * [1.2, 1.3, 0.8, 0.7, 1]
    model = po.parse(f"""param A; param b; param c; var x[4] >= 0 <= 3; {sense} c' @ x
    subject to up: A[:2] @ x <= b[:2]; down: A[2:4] @ x >= b[2:4]; even: A[4:] @ x == b[4:]""")
    first = model.solve(data := {"A": A, "b": b, "c": c})
    duals = np.concatenate([first.duals[name] for name in ("up", "down", "even")])
    limits = np.vstack([first.ranges[name] for name in ("up", "down", "even")])
    for name, ranges, slopes in (("c", first.ranges["x"], first["x"]), ("b", limits, duals)):
        for k, end, share in itertools.product(range(len(ranges)), range(2), (0.98, 1.02)):
            if np.isfinite(change := share * (ranges[k, end] - data[name][k])) and change:
                moved = model.solve(data | {name: data[name] + change * (np.arange(len(ranges)) == k)})
                assert (moved.objective == pytest.approx(first.objective + slopes[k] * change, 1e-9)) == (share < 1)


@pytest.mark.parametrize("factor", [1e-10, 1e9])
@pytest.mark.parametrize("scaled", ["objective", "row", "variable"])
def test_units_do_not_change_the_plan(scaled, factor):
    f, r, v = (factor if scaled == name else 1 for name in ("objective", "row", "variable"))
    text = f"var a, b, c >= 0; let x = {v} * a; maximize {f} * (40x + 45b + 24c)"
    result = solved(f"{text}; s.t. A: {r} * (2x + 3b + c) <= {100 * r}; B: 3x + 3b + 2c <= 120")
    assert result.status == "optimal"
    assert [result["a"] * v, result["b"], result.duals["A"] * r / f] == pytest.approx([20, 20, 5])


def test_piecewise_linear_models_are_linear_programs():
    random = np.random.default_rng(0)
    A, b = random.normal(size=(12, 3)), random.normal(size=12)
    text = "param A; param b; var x[3]; minimize norm1(A @ x - b); subject to cap: norm_inf(x) <= 0.1"
    result, eye = solved(text, {"A": A, "b": b}), np.eye(12)
    rows, bounds = np.block([[A, -eye], [-A, -eye]]), [(-0.1, 0.1)] * 3 + [(0, None)] * 12
    truth = optimize.linprog(np.r_[np.zeros(3), np.ones(12)], rows, np.r_[b, -b], bounds=bounds)
    assert (result.status, result.kind, result.backend) == ("optimal", "lp", "highs")
    assert result.objective == pytest.approx(truth.fun)
    assert result.duals["cap"] == pytest.approx(truth.upper.marginals[:3].sum() - truth.lower.marginals[:3].sum())


@pytest.mark.parametrize("big", ["1e3", "1e7", "1e10"])
def test_a_big_m_hides_no_fixed_cost(big):
    text = "var make[3] >= 0; var used[3] binary; minimize [100, 60, 30] @ used + [1, 4, 11] @ make"
    result = solved(f"{text}; subject to sum(make) >= 8; make <= {big} * used")
    assert (result.status, result.objective, result.bound) == ("optimal", pytest.approx(92), pytest.approx(92))
    assert result["used"].tolist() == [0, 1, 0]


def test_an_integer_search_that_stops_early_gives_its_incumbent_bound_and_gap():
    random = np.random.default_rng(0)
    W = random.integers(1, 1000, (10, 80))
    model = po.parse("param W; param c; var x[80] binary; maximize c' @ x; subject to W @ x <= sum(W, axis=1) / 2")
    data = {"W": W, "c": W.mean(axis=0) + 100 * random.random(80)}
    for options in ({"gap": 0.05}, {"max_iterations": 1}, {"time_limit": 0.3}):
        result = model.solve(data, **options)
        assert result.status == ("limit" if "time_limit" in options else "feasible")
        assert (W @ result["x"] <= W.sum(axis=1) / 2).all()
        assert result.objective < result.bound <= model.solve(data, relax=True).objective * (1 + 1e-9)
        assert result.gap == pytest.approx(result.bound / result.objective - 1)


@pytest.mark.parametrize(
    ("text", "conflict", "total"),
    [
        ("var x, y >= 0; s.t. A: x + y <= 4; B: x + 2y >= 10; C: y <= 9", {"A", "B", "x >= 0"}, 1),
        ("var x >= 5 <= 3; minimize x", {"x >= 5", "x <= 3"}, 2),
        ("var x; minimize x; s.t. never: 2 <= 1; x >= 0", {"never"}, 1),
        ("var x[2] >= 2; s.t. near: norm1(x) <= 3", {"near", "x[0] >= 2", "x[1] >= 2"}, 1),
        ("var x, y integer >= 0 <= 9; s.t. odd: 2x + 2y == 5; free: x <= 7", {"odd"}, 1),
        ("var x[2]; minimize sum_squares(x); s.t. low: x >= [1, 5]; high: x <= 3", {"low[1]", "high[1]"}, 2),
        ("var x, y; maximize x; s.t. A: y >= 2; B: y <= 1", {"A", "B"}, 1),
        ("var x[2]; s.t. ball: norm2(x) <= 1; far: x[0] >= 2; idle: x[1] <= 7", {"ball", "far"}, 0),
        ("var X[2, 2] psd; s.t. sign: trace(X) == -1; idle: X[0, 1] == 0", {"sign", "X psd"}, 0),
        (
            """set P = {"西安", "Seattle"}; var x[P] >= 0; minimize sum(x)
            s.t. supply: x[p] <= 4 for p in P; need: sum(x) >= 9""",
            {"supply[西安]", "supply[Seattle]", "need"},
            1,
        ),
    ],
)
def test_an_infeasible_model_names_its_conflict_and_the_least_loosening(text, conflict, total):
    result = solved(text)
    assert (result.status, set(result.conflict)) == ("infeasible", conflict)
    assert sum(map(abs, result.loosening.values())) == pytest.approx(total)


def test_the_loosening_is_what_to_add_to_each_limit():
    text = "param d = [0, 0, 0]; var x, y >= 0; s.t. A: x <= 1 + d[0]; B: 3y >= 9 + d[1]; C: 5 + d[2] <= 0.5x - 6y"
    loosening = solved(text).loosening
    assert solved(text, {"d": [loosening.get(name, 0) for name in "ABC"]}).status == "optimal"
    assert loosening == pytest.approx({"B": -9, "C": -4.5})


@pytest.mark.parametrize("attributes", ["", "integer"])
@pytest.mark.parametrize("backend", ["highs", "cvxpy"])
def test_an_unbounded_model_names_the_variables_that_run_away(attributes, backend):
    text = f"var x, y, z, idle >= 0 {attributes}; maximize 2x - y + z; subject to x - y <= 3; z <= 4"
    result = solved(text, backend=backend, relax=backend == "cvxpy")
    assert (result.status, result.ray) == ("unbounded", pytest.approx({"x": 1, "y": 1, "z": 0, "idle": 0}))


def test_ctrl_c_ends_a_hard_search_with_its_best_plan():
    A = np.random.default_rng(0).integers(100, size=(6, 50))  # A market split, which takes hours.
    model = po.parse("param A; param b; var x[50] binary; minimize norm1(A @ x - b)")
    model.solve({"A": 0 * A, "b": np.zeros(6)})  # So that the signal does not meet an import.
    press = threading.Timer(2, signal.raise_signal, [signal.SIGINT])
    press.start()
    result = model.solve({"A": A, "b": A.sum(axis=1) // 2}, time_limit=120)
    press.join()
    assert (result.status, result.seconds < 120) == ("limit", True)
    assert result.objective == pytest.approx(np.abs(A @ result["x"] - A.sum(axis=1) // 2).sum())


def test_a_gap_is_a_share_of_the_objective_with_its_constant():
    A = np.random.default_rng(0).integers(100, size=(6, 50))
    model = po.parse("param A; param b; var x[50] binary; maximize 1000 - norm1(A @ x - b)")
    for options in ({"gap": 0.5, "time_limit": 60}, {"max_iterations": 5}):
        result = model.solve({"A": A, "b": A.sum(axis=1) // 2}, **options)
        assert result.gap == pytest.approx((result.bound - result.objective) / result.objective)
        assert (result.bound, result.gap < 0.5, result.seconds < 60) == (pytest.approx(1000), True, True)
