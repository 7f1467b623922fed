"""Phase retrieval: other spellings, models beyond the examples, noise, limits and refusals."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

import plainopt as po
from benchmarks.recovery.phases import CASES, distance, gaussian, has_image, make_padded, make_rows, make_scan

COMPLEX, REAL = "param A[m, n]; param b[m]; var x[n] complex\n", "param A[m, n]; param b[m]; var x[n]\n"
AMPLITUDES, INTENSITIES = "minimize sum_squares(abs(A @ x) - b)", "minimize sum_squares(abs(A @ x)^2 - b^2)"
PADDED = "param B[m, n]; param support[m, n]; var U[m, n] {}\n{}\nsubject to (1 - support) * U == 0; option starts = 20"


def solve(text, data, **options):
    result = po.parse(text).solve(data, **options)
    assert result.method == "phase_retrieval"
    return result


def rows(*, real=False, noise=0.0, n=12):
    rng = np.random.default_rng(0)
    data, x = make_rows(rng, n)
    A, x = (data["A"].real, x.real) if real else (data["A"], x)
    return {"A": A, "b": np.abs(A @ x) + noise * rng.normal(size=len(A))}, x


@pytest.mark.parametrize("name", CASES)
def test_a_planted_signal_is_recovered(name):
    assert CASES[name].recovers(name, 1)


@pytest.mark.parametrize("head", [COMPLEX, REAL])
@pytest.mark.parametrize(
    "statement",
    [
        AMPLITUDES,
        INTENSITIES,
        "subject to abs(A @ x)^2 == b^2",
        "subject to b == abs(A @ x)",
        "subject to abs(A[i, :] @ x) == b[i] for i in range(m)",
        "maximize 3 - sum((b^2 - real((A @ x) * conj(A @ x)))^2) / m",
        "minimize sum_squares((abs(x @ A.T) - b) / (1 + b))",
        "minimize norm2(abs(A @ x) - b)",
        "minimize sum((range(m) > 3) * (abs(A @ x) - b)^2)",
        "minimize sum_squares(abs(A[:30, :] @ x) - b[:30]) + 2 sum_squares(abs(A[30:, :] @ x) - b[30:])",
        "minimize sum(huber(abs(A @ x) - b, 1))",
    ],
)
def test_spellings(head, statement):
    data, x = rows(real=head is REAL)
    result = solve(head + statement, data)
    assert result.status == "optimal"
    assert distance(result["x"], x) < 1e-8


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_of_rows_and_columns_do_not_matter(scale):
    rng = np.random.default_rng(0)
    columns = 10 ** rng.uniform(-2, 2, 20)
    A, x = 10 ** rng.uniform(-2, 2, (120, 1)) * gaussian(rng, 120, 20) * columns, scale * gaussian(rng, 20) / columns
    assert distance(solve(COMPLEX + INTENSITIES, {"A": A, "b": np.abs(A @ x)})["x"], x) < 1e-7


def test_a_sparse_matrix():
    rng = np.random.default_rng(0)
    A, x = sparse.csr_array(rng.normal(size=(400, 40)) * (rng.random((400, 40)) < 0.3)), rng.normal(size=40)
    assert distance(solve(REAL + AMPLITUDES, {"A": A, "b": np.abs(A @ x)})["x"], x) < 1e-8


def test_coded_diffraction_patterns_from_python():
    rng = np.random.default_rng(0)
    masks, image = 1j ** rng.integers(4, size=(6, 48, 48)), gaussian(rng, 48, 48)
    model = po.Model()
    x = model.var("x", (48, 48), complex=True)
    patterns = np.abs(np.fft.fft2(masks * image, norm="ortho")) ** 2
    model.minimize(sum(po.sum_squares(po.abs(po.fft(mask * x)) ** 2 - y) for mask, y in zip(masks, patterns)))
    result = model.solve()
    assert (result.status, result.method) == ("optimal", "phase_retrieval")
    assert distance(result[x], image) < 1e-8


@pytest.mark.parametrize("attribute", ["", ">= 0", "complex"])
@pytest.mark.parametrize("statement", ["subject to abs(fft(U)) == B", "minimize sum_squares(abs(fft(U))^2 - B^2)"])
def test_fourier_magnitudes(attribute, statement):
    data, image = make_padded(np.random.default_rng(0), 8)
    result = solve(PADDED.format(attribute, statement), data)
    assert result.status == "optimal"
    assert has_image(result, data, image)


def test_noisy_fourier_magnitudes_keep_to_the_box():
    rng = np.random.default_rng(0)
    data, image = make_padded(rng, 6)
    data["B"], truth = data["B"] * rng.normal(1, 0.01, (12, 12)), data["B"]
    result = solve(PADDED.format(">= 0", "minimize sum_squares(abs(fft(U)) - B)"), data, starts=2)
    assert result.status == "locally_optimal"
    assert result.objective < np.sum((truth - data["B"]) ** 2)
    assert result["U"].min() == 0 and not result["U"][len(image) :].any()


def test_weighted_noisy_intensities_with_a_ridge():
    data, x = rows(noise=0.2)
    A, y = data["A"], data["b"] ** 2
    result = solve(COMPLEX + "minimize sum((abs(A @ x)^2 - b^2)^2 / (1 + b^2)) + 0.5 sum_squares(x)", data, starts=3)
    peer = minimize(lambda v: np.sum((np.abs(A @ v.view(complex)) ** 2 - y) ** 2 / (1 + y)) + v @ v / 2, x.view(float))
    assert result.status == "locally_optimal"
    assert result.objective == pytest.approx(peer.fun, rel=1e-8)
    assert np.isnan(result.stderr["x"]).all()


def test_only_what_the_phase_leaves_alone_has_error_bars():
    data, _ = rows(noise=0.1)
    result = solve(COMPLEX + INTENSITIES + "; show energy = sum_squares(x)", data)
    assert np.isnan(result.stderr["x"]).all()
    assert 0 < result.stderr["energy"] < 1


def test_negative_amplitudes_may_put_the_minimum_on_a_kink():
    data, _ = rows(real=True, noise=0.6)
    result = solve(REAL + AMPLITUDES, data, starts=3)
    A, b, x = data["A"], data["b"], result["x"]
    assert result.status == "feasible"
    assert np.abs(A @ x).min() < 1e-7
    signs, cones = np.sign(A @ x), b < 0

    def cost(v):  # The cones are bounded by further unknowns, which makes it smooth.
        return np.sum((signs * (A @ v[:12]) - b)[~cones] ** 2) + np.sum((v[12:] - b[cones]) ** 2)

    above = {"type": "ineq", "fun": lambda v: np.r_[v[12:] - A[cones] @ v[:12], v[12:] + A[cones] @ v[:12]]}
    peer = minimize(cost, np.r_[x, np.abs(A @ x)[cones] + 0.1], constraints=above, tol=1e-12)
    assert result.objective == pytest.approx(peer.fun, rel=1e-7)


def test_a_robust_loss_sees_past_outliers():
    data, x = rows(n=20)
    data["b"][:5] += 10
    result = solve(COMPLEX + "minimize sum(cauchy(abs(A @ x) - b, 0.1))", data)
    assert result.status == "locally_optimal"
    assert distance(result["x"], x) < 1e-3


def test_a_given_start_chooses_the_sign_and_keeps_its_error_bars():
    data, x = rows(real=True, noise=0.05)
    model = po.parse("param A[m, n]; param b[m]; param guess[n]; var x[n] start guess\n" + INTENSITIES)
    for sign in (1, -1):
        ours, newtons = (model.solve(data | {"guess": sign * x}, backend=name) for name in ("search", "auto"))
        assert (ours.status, newtons.backend) == ("locally_optimal", "newton")
        assert ours["x"] == pytest.approx(newtons["x"], abs=1e-6)
        assert ours.stderr["x"] == pytest.approx(newtons.stderr["x"], rel=1e-4)


def test_a_transform_is_not_made_a_matrix_for_error_bars():
    data, _ = make_scan(np.random.default_rng(0), 16)
    text = "param Q[k, m, n]; param B[k, m, n]; var psi[m, n] complex\n"
    result = solve(text + "minimize sum_squares(abs(fft(Q * psi[None, :, :], axis=[1, 2])) - B)", data)
    assert result.status == "optimal"
    assert not result.stderr


def test_the_same_seed_gives_the_same_answer():
    data, _ = rows()
    first, again, other = (solve(COMPLEX + AMPLITUDES, data, seed=seed)["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("limit", [{"max_iterations": 3}, {"max_iterations": 30}, {"time_limit": 1e-9}])
def test_limits(limit):
    result = solve(COMPLEX + AMPLITUDES, rows()[0], starts=5, **limit)
    assert result.status == "limit"
    assert result.iterations <= limit.get("max_iterations", 0)
    assert np.isfinite(result["x"]).all()


def test_equations_that_cannot_hold_are_not_called_solved():
    assert solve(COMPLEX + "subject to abs(A @ x) == b", rows(noise=0.1)[0]).status == "failed"


@pytest.mark.parametrize(
    "text",
    [
        REAL + AMPLITUDES + "; subject to sum(x) == 1",
        REAL + "minimize sum_squares(abs(A @ x + 1) - b)",
        REAL + "minimize sum_squares((A @ x)^2 + A @ x - b)",
        REAL + "minimize sum_squares(x^2 - b[:n])",
        COMPLEX + "minimize sum_squares(real(A @ x)^2 + 2 imag(A @ x)^2 - b)",
    ],
)
def test_other_models_are_left_alone(text):
    data, _ = rows(real=text.startswith(REAL), n=3)
    assert po.parse(text).solve(data).method != "phase_retrieval"
    with pytest.raises(po.ModelError, match="no structure"):
        po.parse(text).solve(data, method="phase_retrieval")
