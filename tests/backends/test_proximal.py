"""What `proximal` promises beyond the objective: its choice of method, zeros, duals, limits, and real data."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model, svm

import plainopt as po
from plainopt.backends.proximal.clock import Clock

HEAD = "param A[m, n]; param b[m]; param s[m]; param g[n]\n"
SQUARES, HINGE = "0.5 sum_squares(A @ x + c - b)", "sum(max(1 - s * (A @ x + c), 0))"
LOGISTIC = "sum(log(1 + exp(-s * (A @ x + c))))"
PICTURE = "param B[m, n]; param K[m, n]; param kernel = [[1, 2, 0], [2, 4, 1], [0, 1, 1]] / 12; var U[m, n]\n"


def table(m=120, n=30, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    b = A[:, :5].sum(axis=1) + rng.normal(size=m)
    return {"A": A, "b": b, "s": np.sign(b), "g": np.arange(n) // 5}


def picture(n=12):
    rng = np.random.default_rng(0)
    return {"B": np.tri(n) + rng.uniform(0.1, 0.3, (n, n)), "K": 1.0 * (rng.random((n, n)) < 0.6)}


def fit(objective, data, **options):
    return po.parse(f"{HEAD}var x[n], c; minimize {objective}").solve(data, **options)


def agreeing(text, data, method):
    ours, theirs = (po.parse(text).solve(data, backend=name) for name in ("proximal", "cvxpy"))
    assert (ours.status, ours.method, ours.check["source"]) == ("optimal", method, "model")
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-6)
    return ours, theirs


@pytest.mark.parametrize(
    ("objective", "method"),
    [
        (f"{SQUARES} + 30 norm1(x)", "working_set"),
        (f"{SQUARES} + 30 group_norm(x, g)", "working_set"),
        (f"{SQUARES} + 70 sum(norm2(x[g == k]) for k in range(6))", "working_set"),
        (f"{LOGISTIC} + 8 norm1(x[1:])", "working_set"),
        ("norm2(A @ x + c - b) + 2 norm1(x)", "working_set"),
        (f"{HINGE} + 15 norm1(x) + sum_squares(x)", "mehrotra"),
        (f"{SQUARES} + 30 norm1(x) + 5 norm1(diff(x))", "mehrotra"),
        (f"{HINGE} + 15 group_norm(x, g)", "admm"),
    ],
)
def test_sparse_answers_have_exact_zeros(objective, method):
    ours, theirs = agreeing(f"{HEAD}var x[n], c; minimize {objective}", table(), method)
    assert np.count_nonzero(ours["x"]) < 15
    assert np.array_equal(ours["x"] != 0, np.abs(theirs["x"]) > 1e-5)
    assert fit(objective, table()).backend == "proximal"


@pytest.mark.parametrize(
    "model",
    [
        f"{HINGE} + sum_squares(x)",
        f"{HINGE} + norm1(x)",
        "sum_squares(x); s * (A @ x + c) >= 1",
        "norm1(x) + c^2; A @ x == b",
        "sum_squares(x) + abs(c); A @ x == b; x >= 0",
        "norm_inf(A @ x + c - b) + 0.1 norm1(x)",
        "norm1(x[3:]) + c^2; abs(A @ x - b) <= 0.1",
        "sum((s + 1) * (A @ x - b)^2) + norm1(x) + sum((1 - s) * abs(A @ x + c)); sum(x) == 1; x[0] == 0.5",
    ],
)
def test_wide_data_are_solved_through_their_rows(model):
    data = table(15, 120)
    data["A"][:, 5], data["A"][:, 7] = data["A"][:, 6], 0
    data["A"] *= 10 ** np.linspace(-2, 2, 120)
    agreeing(f"{HEAD}var x[n], c; minimize {model}", data, "mehrotra")


def test_few_rows_admit_any_number_of_unknowns():
    agreeing(f"{HEAD}var x[n], c; minimize {HINGE} + norm1(x)", table(12, 2500), "mehrotra")


SVM = "minimize 0.5 sum_squares(x) + {}; subject to margin: s * (A @ x + c) >= 1 - e"


@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("var x[n], c; var e[m] >= 0; " + SVM.format("0.1 sum(e)"), "mehrotra"),
        ("var x[n], c, e[m]; " + SVM.format("0.1 sum(e)") + "; slack: e >= 0", "mehrotra"),
        ("var x[n], c; var e[m] >= 0; " + SVM.format("sum_squares(e)"), "working_set"),
        (f"var x[n], c; minimize {SQUARES}; subject to total: sum(x) == 1; positive: x >= 0", "working_set"),
        (f"var x[n], c; minimize {SQUARES}; subject to ball: 2 >= group_norm(x, g)", "working_set"),
        (f"var x[n], c; minimize {SQUARES}; subject to box: abs(x) <= 0.2", "mehrotra"),
        (f"var x[n], c; minimize norm1(x); subject to fit: {SQUARES} <= 100", "admm"),
        ("var x[n], z[n], r[m]; minimize sum_squares(r) + 9 norm1(z); s.t. 2r == A @ x - b; x == z", "working_set"),
        ("var W[n, 3] >= 0; minimize sum_squares(A @ W - A[:, :3]^2); s.t. shares: sum(W, axis=0) == 1", "working_set"),
        ("var W[n, 3]; minimize sum_squares(A @ W - A[:, :3]^2); s.t. short: norm2(W, axis=1) <= 0.2", "admm"),
    ],
)  # fmt: skip
def test_duals_come_back_under_their_names(text, method):
    ours, theirs = agreeing(HEAD + text, table(), method)
    assert ours.duals.keys() == theirs.duals.keys()
    for name, dual in theirs.duals.items():
        assert ours.duals[name] == pytest.approx(dual, abs=2e-3 * np.abs(dual).max()), name


@pytest.mark.parametrize(
    "objective",
    [
        *(f'sum_squares(conv(U, kernel, edge="{edge}") - B) + 0.1 tv(U)' for edge in ("zero", "wrap", "reflect")),
        "sum_squares(K * (U - B)) + 0.1 tv(U)",
        "sum(U - B * log(U)) + 0.3 tv(U)",
        "sum_squares(U - B) + 0.2 norm1(U - roll(U, 1, axis=0)) + 0.2 norm1(U - roll(U, 1, axis=1))",
        "sum_squares(K * (fft(U) - fft(B))) + 0.1 tv(U)",
        "tv(U); subject to norm_fro(U - B) <= 1; 0 <= U <= 1.25",
        "norm_nuc(U); subject to K * U == K * B",
        "sum(log(1 + exp(-K * (2B - 1.5) * U))) + norm_nuc(U) / 3",
        "sum_squares(U - B) + 3 norm_spectral(U)",
    ],
)
def test_operators_on_pictures(objective):
    agreeing(f"{PICTURE}minimize {objective}", picture(), "mehrotra" if "roll" in objective else "admm")


def test_an_operator_too_large_for_a_matrix_is_majorised():
    """The blur is diagonal in no basis. The planted picture is flat, so it is the answer, with the objective 0."""
    B = po.parse(f"{PICTURE}minimize sum_squares(U - 1); show blurred = conv(U, kernel)").solve(picture(56))["blurred"]
    model = po.parse(
        f"{PICTURE}minimize sum_squares(conv(U, kernel) - B) + tv(U) + 0.01 sum_squares(U - 1) + norm1(U) / 1e4"
    )
    result = model.solve(picture(56) | {"B": B}, backend="proximal", tolerance=1e-4)
    assert result.status == "optimal"
    assert result["U"] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array, sparse.csc_array, sparse.coo_matrix])
@pytest.mark.parametrize("mu", [20, 1e-2])
def test_wide_data_in_any_storage(form, mu):
    data = table(60, 400)
    result = fit(f"{SQUARES} + {mu} * norm1(x)", data | {"A": form(data["A"])})
    residual = data["A"] @ result["x"] + result["c"] - data["b"]
    used, pull = result["x"] != 0, residual @ data["A"] / mu
    assert (result.status, result.method) == ("optimal", "working_set")
    assert pull[used] == pytest.approx(-np.sign(result["x"][used]), abs=1e-5)
    assert np.abs(pull).max() <= 1 + 1e-5


@pytest.mark.parametrize(("A", "b", "mu"), [(1e-8, 1, 1e-8), (1e8, 1, 1e8), (1, 1e8, 1e8), (1, 1e-8, 1e-8)])
def test_units_do_not_matter(A, b, mu):
    data = table()
    plain = fit(f"{SQUARES} + 20 norm1(x)", data)
    other = fit(f"{SQUARES} + {20 * mu} * norm1(x)", data | {"A": A * data["A"] + 1e5 * A, "b": b * data["b"]})
    assert other["x"] * A / b == pytest.approx(plain["x"], abs=1e-6)


def test_large_smooth_models():
    data = table(2500, 90)
    A, b = data["A"], data["b"]
    ridge = po.parse(f"{HEAD}var x[n]; minimize sum_squares(A @ x - b) + 3 sum_squares(x)").solve(data)
    assert (ridge.status, ridge.backend) == ("optimal", "proximal")
    assert ridge["x"] == pytest.approx(np.linalg.solve(A.T @ A + 3 * np.eye(90), A.T @ b), abs=1e-7)
    ours, newtons = (fit("sum(huber(A @ x + c - b, 1))", data, backend=name) for name in ("auto", "newton"))
    assert ours.backend == "proximal"
    assert ours.stderr["x"] == pytest.approx(newtons.stderr["x"], rel=5e-2)


def test_tall_dense_linear_programs_take_the_interior_point():
    data = table(1000, 25)
    for objective in ("norm1(A @ x + c - b)", "norm_inf(A @ x + c - b)", f"{HINGE} + 20 norm1(x)"):
        ours, theirs = fit(objective, data), fit(objective, data, backend="highs")
        assert (ours.status, ours.method) == ("optimal", "mehrotra")
        assert ours.objective == pytest.approx(theirs.objective, rel=1e-8)


@pytest.mark.parametrize("objective", [LOGISTIC, f"{LOGISTIC} + norm1(x[1:])"])
def test_separable_data_have_no_minimum(objective):
    data = table(2500, 90)
    result = fit(objective, data | {"s": np.sign(data["A"][:, 0])})
    assert result.status == "failed"
    assert "separable" in result.warnings[-1]


def test_what_it_cannot_solve_goes_to_cvxpy():
    result = fit(f"{SQUARES}; subject to small: norm1(x) <= 1; large: x[0] >= 2", table())
    assert (result.status, result.backend, sorted(result.conflict)) == ("infeasible", "cvxpy", ["large", "small"])
    nested = "sum(exp(abs(x))) + " + SQUARES
    assert fit(nested, table()).backend == "cvxpy"
    with pytest.raises(po.ModelError, match="proximal cannot take this model: the objective uses `abs`"):
        fit(nested, table(), backend="proximal")
    with pytest.raises(po.ModelError, match="is no smooth loss plus penalties"):
        fit(f"{HINGE} + norm1(x)", table(), method="working_set")


@pytest.mark.parametrize("method", ["working_set", "mehrotra", "admm"])
def test_limits_and_interruptions_leave_the_last_point(method, monkeypatch):
    objective, data = f"{SQUARES} + 5 norm1(x)", table(40, 400)
    whole = fit(objective, data, method=method, history=True)
    assert len(whole.history) == whole.iterations > 1
    assert fit(objective, data, method=method, time_limit=0).status == "limit"
    cut = fit(objective, data, method=method, max_iterations=1)
    assert (cut.status, cut.iterations) == ("limit", 1)
    assert cut.objective > whole.objective

    def interrupted(clock):
        if clock.iterations:
            raise KeyboardInterrupt

    monkeypatch.setattr(Clock, "is_late", interrupted)
    assert fit(objective, data, method=method).status == "limit"


def test_a_long_run_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("plainopt.progress.QUIET_FOR", 0)
    monkeypatch.setattr("plainopt.progress.EVERY", 0)
    model = po.parse(f"{PICTURE}minimize sum_squares(U - B) + tv(U)")
    model.solve_with(model.inputs(picture()), {}, progress=True)
    assert "iteration 5, optimality" in capsys.readouterr().err


@pytest.mark.parametrize("mu", [0.1, 50, 5000])
def test_unscaled_diabetes(mu):
    A, b = datasets.load_diabetes(return_X_y=True, scaled=False)
    theirs = linear_model.Lasso(mu / len(b), tol=1e-12, max_iter=10**6).fit(A, b)
    result = fit(f"{SQUARES} + {mu} * norm1(x)", {"A": A, "b": b, "s": b, "g": A[0]})
    assert (result.status, result.backend) == ("optimal", "proximal")
    assert result.objective <= (1 + 1e-9) * (np.sum((theirs.predict(A) - b) ** 2) / 2 + mu * np.abs(theirs.coef_).sum())


def test_unscaled_breast_cancer():
    A, y = datasets.load_breast_cancer(return_X_y=True)
    data = {"A": A, "b": y, "s": (s := 2.0 * y - 1), "g": A[0]}
    logistic = linear_model.LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0, max_iter=10**4).fit(A, s)
    machine = svm.SVC(kernel="linear", C=0.1).fit(A, s)
    bounds = {
        f"{LOGISTIC} + norm1(x)": np.logaddexp(0, -s * logistic.decision_function(A)).sum()
        + np.abs(logistic.coef_).sum(),
        f"0.1 {HINGE} + 0.5 sum_squares(x)": 0.1 * np.maximum(1 - s * machine.decision_function(A), 0).sum()
        + np.sum(machine.coef_**2) / 2,
    }
    for objective, theirs in bounds.items():
        result = fit(objective, data)
        assert (result.status, result.backend) == ("optimal", "proximal")
        assert 0.7 * theirs < result.objective <= theirs


def test_the_camera():
    from skimage import data, restoration

    B = data.camera()[96:192, 192:288] / 255
    U = restoration.denoise_tv_chambolle(B, 0.1, eps=0, max_num_iter=1000)
    variation = np.hypot(np.diff(U, axis=0, append=U[-1:]), np.diff(U, axis=1, append=U[:, -1:])).sum()
    result = po.parse("param B[m, n]; var U[m, n]; minimize sum_squares(U - B) + 0.2 tv(U)").solve({"B": B})
    assert (result.status, result.backend) == ("optimal", "proximal")
    assert 0.999 < result.objective / (np.sum((U - B) ** 2) + 0.2 * variation) <= 1
