"""The examples on total variation and wavelets, against CVXPY, PyWavelets and the planted picture."""

import cvxpy as cp
import numpy as np
import pywt
from examples.gallery import DATA, PLANTED, answer, least, numbers, same_point, same_value, soft_threshold, solve
from numpy.linalg import norm
from PIL import Image
from scipy import ndimage, sparse
from sklearn.linear_model import Lasso

import plainopt as po

SHAPE = PLANTED.PICTURE.shape
W, A, b = map(numbers, ["frame", "A_wide", "b_steps"])
WEIGHTS = np.repeat([0.05, 1], 40)


def picture(name):
    with Image.open(DATA / f"{name}.png") as image:
        return np.asarray(image) / 255


def error(U):
    return norm(U - PLANTED.PICTURE)


def tv(U):
    """CVXPY's leaves out the differences along the last row and the last column."""
    return cp.tv(U) + cp.tv(U[-1, :]) + cp.tv(U[:, -1])


def matrix(operator, shape):
    """Of a linear map, on entries taken row by row."""
    return sparse.csr_array(np.array([np.ravel(operator(unit.reshape(shape))) for unit in np.eye(np.prod(shape))]).T)


def misfit(U, B, kernel):
    blur = matrix(lambda unit: ndimage.convolve(unit, kernel, mode="reflect"), B.shape)
    return cp.sum_squares(blur @ cp.vec(U, "C") - B.ravel())


def test_rof():
    result, B, U = answer("rof"), picture("noisy"), cp.Variable(SHAPE)
    assert result.objective == same_value(least(cp.sum_squares(U - B) + 0.2 * tv(U)))
    assert result["U"].mean() == same_point(B.mean())
    assert error(result["U"]) < error(B)


def test_rof_deblur():
    result, B, U = answer("rof_deblur"), picture("blurred"), cp.Variable(SHAPE)
    assert result.objective == same_value(least(misfit(U, B, PLANTED.BLUR) + 0.01 * tv(U)))
    assert error(result["U"]) < error(B) / 2


def test_rof_deblur_with_a_lopsided_kernel():
    B, kernel, U = picture("blurred")[:8, :10], np.arange(1, 10).reshape(3, 3) / 45, cp.Variable((8, 10))
    result = solve("rof_deblur", {"B": B, "kernel": kernel})
    assert result.objective == same_value(least(misfit(U, B, kernel) + 0.01 * tv(U)))


def test_tv_l1():
    U = cp.Variable(SHAPE)
    assert answer("tv_l1").objective == same_value(least(cp.sum(cp.abs(U - picture("speckled"))) + 0.6 * tv(U)))
    B = np.full((8, 8), 0.4)
    B[2, 2], B[5, 4] = 1, 0
    assert solve("tv_l1", {"B": B})["U"] == same_point(0.4)


def test_tv_inpainting():
    result, B, U = answer("tv_inpainting"), picture("holes"), cp.Variable(SHAPE)
    assert result.objective == same_value(least(tv(U), U[B > 0] == B[B > 0]))
    assert result["U"][B > 0] == same_point(B[B > 0])
    assert error(result["U"]) < error(B) / 3


def test_wavelet_denoise():
    def shrunk(U, levels):
        if levels == 0:
            return soft_threshold(U, 0.1)
        coarse, details = pywt.dwt2(U, "db4", "periodization")
        return pywt.idwt2((shrunk(coarse, levels - 1), [shrunk(d, 0) for d in details]), "db4", "periodization")

    assert answer("wavelet_denoise")["U"] == same_point(shrunk(picture("noisy"), 2))


def test_wavelet_deblur():
    def coefficients(U):
        coarse, *levels = pywt.swt2(U, "haar", 2, trim_approx=True, norm=True)
        return np.concatenate([[coarse], *levels])

    result, B, U = answer("wavelet_deblur"), picture("blurred"), cp.Variable(SHAPE)
    penalty = cp.norm1(matrix(coefficients, SHAPE) @ cp.vec(U, "C"))
    assert result.objective == same_value(least(0.002 * penalty + 0.5 * misfit(U, B, PLANTED.BLUR)))
    assert error(result["U"]) < error(B) / 2


def test_wavelet_analysis():
    x = cp.Variable(40)
    optimum = least(WEIGHTS @ cp.abs(W @ x) + 0.5 * cp.sum_squares(A @ x - b))
    assert answer("wavelet_analysis").objective == same_value(optimum)


def test_wavelet_synthesis():
    result = answer("wavelet_synthesis")
    scaled = Lasso(alpha=1 / len(b), fit_intercept=False, tol=1e-12, max_iter=10**6).fit(A @ W.T / WEIGHTS, b).coef_
    assert result.objective == same_value(norm(scaled, 1) + 0.5 * norm(A @ W.T @ (scaled / WEIGHTS) - b) ** 2)
    assert result["image"] == same_point(W.T @ result["alpha"])
    assert result.objective < answer("wavelet_analysis").objective


def test_wavelet_balanced():
    alpha = cp.Variable(80)
    penalty = WEIGHTS @ cp.abs(alpha) + 0.5 * cp.sum_squares(alpha - W @ W.T @ alpha)
    optimum = least(penalty + 0.5 * cp.sum_squares(A @ W.T @ alpha - b))
    assert answer("wavelet_balanced").objective == same_value(optimum)
    optima = [solve("wavelet_balanced", {"kappa": kappa}).objective for kappa in (0, 1, 10, 1e4)]
    assert optima == sorted(optima)
    assert optima[0] == same_value(answer("wavelet_synthesis").objective)
    assert 0 < answer("wavelet_analysis").objective - optima[-1] < 2e-3


def test_the_three_wavelet_models_agree_on_a_square_frame():
    data = {"W": np.sqrt(2) * W[::2], "lambda": WEIGHTS[::2]}
    optima = [solve(f"wavelet_{model}", data).objective for model in ("analysis", "synthesis", "balanced")]
    assert optima[1:] == same_value([optima[0]] * 2)


def test_the_built_in_transform_stands_for_a_tight_frame():
    frame = matrix(lambda x: pywt.swt(x, "db4", 2, trim_approx=True, norm=True), (40,)).toarray()
    model = po.parse("""
        param A[m, n]; param b[m]; var alpha[3n]
        let x = iwavelet(alpha, "db4", 2, redundant=true)
        let distance = sum_squares(alpha - wavelet(x, "db4", 2, redundant=true))
        minimize 0.1 norm1(alpha) + 0.5 sum_squares(A @ x - b) + 0.5 distance
    """)
    written_out = solve("wavelet_balanced", {"W": frame, "lambda": np.full(120, 0.1)})
    assert model.solve({"A": A, "b": b}).objective == same_value(written_out.objective)
