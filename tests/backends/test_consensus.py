"""Sample consensus, on planted data: it must count at least as many rows as the planted answer does."""

import importlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import plainopt as po
from plainopt.backends.search.consensus.samples import Fitter

LINE = "param t[m]; param b[m]; var slope, level\n"
COUNT = "inliers(slope * t + level - b, 0.1)"


def spoilt(rng, clean, noise, share=0.4):
    """With noise, and a share of the rows anywhere in the range of the others."""
    wild = rng.uniform(clean.min(0) - 20 * noise, clean.max(0) + 20 * noise, clean.shape)
    noisy, chosen = clean + rng.normal(0, noise, clean.shape), rng.random(len(clean)) < share
    noisy[chosen] = wild[chosen]
    return noisy


def within(residual, threshold):
    return np.count_nonzero(np.linalg.norm(residual.reshape(len(residual), -1), axis=1) <= threshold)


def line(rng, count=200):
    t = rng.uniform(0, 10, count)
    b = spoilt(rng, 2 * t + 1, 0.04)
    return {"t": t, "b": b}, within(2 * t + 1 - b, 0.1)


def far_line(rng):
    data, planted = line(rng)
    return data | {"t": data["t"] + 1e7}, planted


def long_line(rng):
    return line(rng, 30_000)


def plane(rng):
    turn = Rotation.random(random_state=rng).as_matrix()
    P = spoilt(rng, np.column_stack([rng.uniform(-5, 5, (600, 2)), np.full(600, 20)]) @ turn, 0.02, 0.5)
    return {"P": P}, within(P @ turn[2] - 20, 0.05)


def circle(rng):
    centre, radius, angle = rng.uniform(-500, 500, 2), rng.uniform(20, 80), rng.uniform(0, 2 * np.pi, 300)
    P = spoilt(rng, centre + radius * np.column_stack([np.cos(angle), np.sin(angle)]), 0.3, 0.5)
    return {"P": P}, within(np.linalg.norm(P - centre, axis=1) - radius, 1)


def complex_circle(rng):
    data, planted = circle(rng)
    return {"z": data["P"] @ [1, 1j]}, planted


def homography(rng):
    H = np.eye(3) + rng.normal(size=(3, 3)) * [[0.3, 0.3, 50], [0.3, 0.3, 50], [2e-4, 2e-4, 0]]
    P = np.column_stack([rng.uniform(0, 640, (300, 2)), np.ones(300)])
    image = (P @ H.T)[:, :2] / (P @ H.T)[:, 2:]
    Q = spoilt(rng, image, 0.5, 0.5)
    return {"P": P, "Q": Q}, within(image - Q, 2)


def motion(rng):
    P = rng.normal(size=(200, 3))
    moved = Rotation.random(random_state=rng).apply(P) + rng.normal(0, 3, 3)
    Q = spoilt(rng, moved, 0.01, 0.5)
    return {"P": P, "Q": Q}, within(moved - Q, 0.05)


def curve(function):
    def make(rng):
        t = np.sort(rng.uniform(0, 10, 200))
        b = spoilt(rng, function(t), 0.02)
        return {"t": t, "b": b}, within(function(t) - b, 0.06)

    return make


def regression(rng, n=10):
    A, x = rng.normal(size=(1000, n)), rng.dirichlet(np.ones(n))
    b = spoilt(rng, A @ x, 0.01, 0.3)
    return {"A": A, "b": b}, within(A @ x - b, 0.03)


PLANE, POINTS = "param P[m, 3]; var n[3], d; maximize ", "param P[m, 2]; var c[2]; var r >= 0; maximize "
PAIRS, CURVE, ROWS = "param P[m, 3]; param Q[m, k]\n", "param t[m]; param b[m]\n", "param A[m, n]; param b[m]\n"
MODELS = {
    "line": (line, f"{LINE}maximize {COUNT}"),
    "far line": (far_line, f"{LINE}maximize {COUNT}"),
    "long line": (long_line, f"{LINE}maximize {COUNT}"),
    "comprehension": (line, f"{LINE}maximize sum(inliers(b[i] - level - t[i] * slope, 0.1) for i in range(m))"),
    "two terms": (
        line,
        f"{LINE}let r = slope * t + level - b; maximize inliers(r[:50], 0.1) + inliers(r[50:], 0.1)",
    ),
    "unit normal": (plane, PLANE + "inliers(P @ n - d, 0.05); subject to norm2(n) == 1"),
    "distance": (plane, PLANE + "inliers((P @ n - d) / norm2(n), 0.05)"),
    "scaled threshold": (plane, PLANE + "inliers(P @ n - d, 0.05 norm2(n))"),
    "circle": (circle, POINTS + "inliers(norm2(P - c[None, :], axis=1) - r, 1)"),
    "circle by columns": (circle, POINTS + "inliers(sqrt((P[:, 0] - c[0])^2 + (P[:, 1] - c[1])^2) - r, 1)"),
    "complex circle": (complex_circle, "param z[m]; var c complex; var r; maximize inliers(abs(z - c) - r, 1)"),
    "homography": (
        homography,
        PAIRS + "var H[3, 3]; let W = P @ H'; maximize inliers(W[:, :2] / W[:, 2][:, None] - Q, 2, axis=1)",
    ),
    "homography by columns": (
        homography,
        PAIRS + "var H[3, 3]; let W = H @ P'; subject to H[2, 2] == 1\n"
        "maximize inliers(sum_squares(W[:2, :] / W[2, :][None, :] - Q', axis=0), 4)",
    ),
    "homography by entries": (
        homography,
        PAIRS + "var h[8]; let x = P[:, 0]; let y = P[:, 1]; let w = h[6] * x + h[7] * y + 1\n"
        "let u = (h[0] * x + h[1] * y + h[2]) / w; let v = (h[3] * x + h[4] * y + h[5]) / w\n"
        "maximize inliers(sqrt((u - Q[:, 0])^2 + (v - Q[:, 1])^2), 2)",
    ),
    "rigid motion": (
        motion,
        PAIRS + "var R[3, 3] rotation; var s[3]; maximize inliers(P @ R' + s[None, :] - Q, 0.05, axis=1)",
    ),
    "angle and axis": (motion, PAIRS + "var w[3], s[3]; maximize inliers(rotate(w, P) + s[None, :] - Q, 0.05, axis=1)"),
    "decay": (
        curve(lambda t: 5 * np.exp(-0.4 * t) + 1),
        CURVE + "var a, k, c; maximize inliers(a * exp(-k * t) + c - b, 0.06)",
    ),
    "wave": (
        curve(lambda t: 2 * np.sin(1.7 * t + 1)),
        CURVE + "var a, w, p; maximize inliers(a * sin(w * t + p) - b, 0.06)",
    ),
    "regression": (regression, ROWS + "var x[n]; maximize inliers(A @ x - b, 0.03)"),
    "many unknowns": (partial(regression, n=30), ROWS + "var x[n]; maximize inliers(A @ x - b, 0.03)"),
    "simplex": (regression, ROWS + "var x[n] >= 0; maximize inliers(A @ x - b, 0.03); subject to sum(x) == 1"),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_counts_as_many_rows_as_the_planted_answer(name):
    make, text = MODELS[name]
    data, planted = make(np.random.default_rng(0))
    result = po.parse(text).solve(data)
    assert (result.status, result.to_dict()["method"]) == ("feasible", "ransac")
    assert result.objective >= planted


@pytest.fixture
def data():
    return line(np.random.default_rng(1))[0]


def test_the_recovery_case(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    assert importlib.import_module("benchmarks.recovery.consensus").CASES["ransac"].recovers("ransac", 0)


def test_a_rough_tolerance_is_met_from_a_part_of_the_rows():
    data, planted = long_line(np.random.default_rng(2))
    assert po.parse(f"{LINE}maximize {COUNT}").solve(data, tolerance=0.01).objective >= 0.99 * planted


def test_a_scale_and_a_constant_change_nothing(data):
    plain = po.parse(f"{LINE}maximize {COUNT}").solve(data)
    other = po.parse(f"{LINE}minimize 1 - {COUNT} / m").solve(data)
    assert other.objective == pytest.approx(1 - plain.objective / 200)


def test_the_same_seed_gives_the_same_answer_from_python(data):
    model = po.Model()
    slope, level = model.var("slope"), model.var("level")
    model.maximize(po.inliers(slope * data["t"] + level - data["b"], 0.1))
    assert model.solve(seed=3).variables == model.solve(seed=3).variables


def two_levels():
    """Sixty rows at 0, and forty spread about 10."""
    return {"b": np.r_[np.zeros(60), np.linspace(9.5, 10.5, 40)], "late": np.r_[np.zeros(60), np.ones(40)]}


@pytest.mark.parametrize(
    ("text", "count", "place"),
    [
        ("var x; maximize inliers(x - b, 0.6)", 60, 0),
        ("var x >= 5; maximize inliers(x - b, 0.6)", 40, 10),
        ("var x; maximize inliers(x - b, 0.6); subject to x^2 >= 4", 40, 10),
        ("var x; maximize sum((1 + late[i]) * inliers(x - b[i], 0.6) for i in range(m))", 80, 10),
        ("var x; maximize sum(late[i] * inliers(x - b[i], 0.6) for i in range(m))", 40, 10),
        ("var x; maximize inliers(x - b, 0.1 + 11 late)", 100, 0),
    ],
)
def test_weights_thresholds_and_limits_choose_the_consensus(text, count, place):
    result = po.parse(f"param b[m]; param late[m]; {text}").solve(two_levels())
    assert (result.objective, result["x"]) == (count, pytest.approx(place, abs=0.61))


def test_a_bound_that_binds_holds(data):
    result = po.parse(f"{LINE}maximize {COUNT}; subject to slope <= 1.99").solve(data)
    residual = np.sort(data["b"] - 1.99 * data["t"])
    assert result["slope"] <= 1.99
    assert result.objective >= (np.searchsorted(residual, residual + 0.2) - np.arange(200)).max()


def test_counting_every_row_is_a_proof_even_where_least_squares_loses_some():
    t = np.linspace(0, 1, 50)
    result = po.parse(f"{LINE}maximize {COUNT}").solve({"t": t, "b": t + np.where(np.arange(50) % 7, 0.099, -0.099)})
    assert (result.status, result.objective) == ("optimal", 50)


def test_a_row_outside_the_domain_is_no_inlier():
    t = np.linspace(0, 10, 41)
    data = {"t": t, "b": np.sqrt(np.maximum(t - 2.1, 0))}
    assert po.parse(CURVE + "var a start 0; maximize inliers(sqrt(t - a) - b, 0.01)").solve(data).objective == 32


@pytest.mark.parametrize("limit", [{"max_iterations": 3}, {"time_limit": 1e-9}])
def test_limits_stop_it(data, limit):
    result = po.parse(f"{LINE}maximize {COUNT}").solve(data, **limit)
    assert result.status == "limit"
    assert result.to_dict()["iterations"] <= 3


def test_an_interrupt_keeps_the_best_point(data, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Fitter, "hypotheses", interrupt)
    result = po.parse(f"{CURVE}var slope start 2; var level start 1; maximize {COUNT}").solve(data)
    assert result.status == "limit"
    assert result.objective >= within(2 * data["t"] + 1 - data["b"], 0.1)


@pytest.mark.parametrize(
    "text",
    [
        f"{LINE}minimize {COUNT}",
        f"{LINE}maximize {COUNT} - slope^2",
        f"{CURVE}var slope, level integer; maximize {COUNT}",
    ],
)
def test_what_it_cannot_honour_is_refused(data, text):
    with pytest.raises(po.ModelError):
        po.parse(text).solve(data)
