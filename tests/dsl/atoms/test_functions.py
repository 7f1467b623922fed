"""Every function of the language against NumPy, SciPy or PyWavelets: its value, and its derivatives."""

import re
from typing import NamedTuple

import numpy as np
import pytest
import pywt
from scipy import ndimage, signal, sparse, special
from scipy.spatial.transform import Rotation

import plainopt as po
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.calculus.layout import Jacobians, Layout
from plainopt.dsl.calculus.smooth import Smooth
from plainopt.dsl.core.arithmetic import real
from plainopt.dsl.core.linear import total
from plainopt.dsl.core.tree import Rewriter, constant, unknown
from plainopt.dsl.core.values import Facts, Values
from plainopt.dsl.structure.spellings import simplified
from plainopt.dsl.surface.table import FUNCTIONS

SHAPES = {"x": (8,), "y": (8,), "k": (3,), "A": (4, 3), "B": (4, 3), "S": (3, 3), "U": (4, 8), "T": (2, 3, 2)}
ON_LABELS = {"keys", "columns", "unique"}  # They take tables, and are tested with those.

# A line is a call, which reads the same in text and in Python, and its truth. Its marks say: c, for complex numbers
# too; f, it has no derivative; l, it is linear; r, it works on vectors of any length; t, in text only.
TABLE = """
cr  | exp(x)                        | np.exp(x)
cr  | log(x + 2)                    | np.log(x + 2)
cr  | log1p(x)                      | np.log1p(x)
cr  | log10(x + 2)                  | np.log10(x + 2)
cr  | sqrt(x + 2)                   | np.sqrt(x + 2)
cr  | sin(x)                        | np.sin(x)
cr  | cos(x)                        | np.cos(x)
cr  | tan(x)                        | np.tan(x)
r   | asin(x)                       | np.arcsin(x)
r   | acos(x)                       | np.arccos(x)
r   | atan(x)                       | np.arctan(x)
r   | atan2(y, x)                   | np.arctan2(y, x)
cr  | sinh(x)                       | np.sinh(x)
cr  | cosh(x)                       | np.cosh(x)
cr  | tanh(x)                       | np.tanh(x)
r   | erf(x)                        | special.erf(x)
r   | lgamma(x + 2)                 | special.gammaln(x + 2)
r   | sigmoid(9 * x)                | special.expit(9 * x)
r   | softplus(9 * x)               | np.logaddexp(0, 9 * x)
crl | real(x)                       | x.real
crl | imag(x)                       | x.imag
crl | conj(x)                       | x.conj()
c   | real(A) + imag(B) * conj(A)   | A.real + B.imag * A.conj()
cr  | abs(x)                        | np.abs(x)
c   | abs(A)                        | np.abs(A)
cr  | x**3 + x**4 + (y + 2)**-1     | x**3 + x**4 + 1 / (y + 2)
cr  | (x + 2)**y + 2**x             | (x + 2)**y + 2**x
cr  | x / (y + 2)                   | x / (y + 2)
r   | (x + 1) * log(x + 1)          | special.xlogy(x + 1, x + 1)
r   | max(x, y, 0.1)                | np.maximum(np.maximum(x, y), 0.1)
r   | min(x, y)                     | np.minimum(x, y)
r   | max(x)                        | x.max()
    | max(A, axis=0)                | A.max(0)
    | min(T, axis=[0, 2])           | T.min((0, 2))
    | A - min(A, axis=1, keepdims=true) | A - A.min(1, keepdims=True)
f   | argmax(A, axis=1)             | A.argmax(1)
f   | argmin(x)                     | x.argmin()
f   | missing(x)                    | np.isnan(x)
cl  | where(linspace(0, 1, 8) > 0.5, x, y) | np.where(np.arange(8) > 3, x, y)
cr  | huber(x, 0.5)                 | special.huber(0.5, np.abs(x))
    | huber(k, [0.1, 0.5, 2])       | special.huber([0.1, 0.5, 2], k)
cr  | cauchy(x, 0.5)                | 0.125 * np.log1p(np.abs(x)**2 / 0.25)
cr  | student_t(x, 3)               | np.log1p(np.abs(x)**2 / 3)
cr  | tukey(x, 0.6)                 | 0.06 * (1 - np.maximum(1 - np.abs(x)**2 / 0.36, 0)**3)
crl | sum(x)                        | x.sum()
cl  | sum(A)                        | A.sum()
cl  | sum(A, axis=-1)               | A.sum(1)
cl  | mean(A, axis=0)               | A.mean(0)
c   | prod(A)                       | A.prod()
c   | prod(A, axis=1)               | A.prod(1)
crl | cumsum(x)                     | x.cumsum()
cl  | cumsum(T, axis=1)             | T.cumsum(1)
r   | logsumexp(x)                  | special.logsumexp(x)
    | logsumexp(A, axis=0)          | special.logsumexp(A, 0)
    | softmax(A, axis=1)            | special.softmax(A, 1)
r   | softmax(x)                    | special.softmax(x)
cr  | sum_squares(x)                | np.vdot(x, x).real
c   | sum_squares(A, axis=0)        | (np.abs(A)**2).sum(0)
c   | sum_squares(A[:, None, :] - S[None, :, :], axis=2) | (np.abs(A[:, None] - S)**2).sum(2)
cf  | norm0(A, axis=0)              | np.count_nonzero(A, 0)
c   | norm1(A)                      | np.abs(A).sum()
cr  | norm2(x)                      | np.linalg.norm(x)
cr  | norm2(x)**2                   | np.linalg.norm(x)**2
c   | norm2(A, axis=0)              | np.linalg.norm(A, axis=0)
c   | norm2(A, axis=1)**2           | np.linalg.norm(A, axis=1)**2
c   | norm_inf(A)                   | np.abs(A).max()
c   | norm_inf(A, axis=1)           | np.abs(A).max(1)
c   | norm(x) + norm(y, 1)          | np.linalg.norm(x) + np.linalg.norm(y, 1)
c   | norm_fro(A)                   | np.linalg.norm(A)
cf  | norm_spectral(A)              | np.linalg.norm(A, 2)
cf  | norm_nuc(A)                   | np.linalg.norm(A, "nuc")
cf  | rank(A @ B.T)                 | np.linalg.matrix_rank(A @ B.T)
cl  | trace(S)                      | np.trace(S)
c   | trace(A @ B.T)                | np.trace(A @ B.T)
c   | logdet(conj(A).T @ A + eye(3)) | np.linalg.slogdet(A.conj().T @ A + np.eye(3))[1]
cf  | lambda_max(S + conj(S).T)     | np.linalg.eigvalsh(S + S.conj().T)[-1]
cf  | lambda_min(S + conj(S).T)     | np.linalg.eigvalsh(S + S.conj().T)[0]
cf  | abs(eigvecs(S + conj(S).T))   | np.abs(np.linalg.eigh(S + S.conj().T)[1])
cl  | diag(k)                       | np.diag(k)
cl  | diag(A)                       | np.diag(A)
c   | diag(A.T @ B)                 | np.diag(A.T @ B)
c   | outer(k, x)                   | np.outer(k, x)
c   | kron(A, S)                    | np.kron(A, S)
c   | kron(k, x)                    | np.kron(k, x)
c   | solve(S + 3 * eye(3), k)      | np.linalg.solve(S + 3 * np.eye(3), k)
c   | solve(S + 3 * eye(3), A.T)    | np.linalg.solve(S + 3 * np.eye(3), A.T)
    | rotate(k, A)                  | Rotation.from_rotvec(k).apply(A)
    | rotate(4 * B, A)              | Rotation.from_rotvec(4 * B).apply(A)
    | rotate(1e-9 * B, k)           | Rotation.from_rotvec(1e-9 * B).apply(k)
c   | group_norm(k, [7, 2, 7])      | 2**0.5 * np.linalg.norm(k[::2]) + abs(k[1])
cr  | tv(x)                         | np.abs(np.diff(x)).sum()
c   | tv(A)                         | np.hypot(*(abs(np.diff(A, 1, n, append=A.take([-1], n))) for n in (0, 1))).sum()
cf  | inliers(x, 0.5)               | (np.abs(x) <= 0.5).sum()
cf  | inliers(A, 0.9, axis=1)       | (np.linalg.norm(A, axis=1) <= 0.9).sum()
crl | diff(x)                       | np.diff(x)
cl  | diff(A, axis=0)               | np.diff(A, axis=0)
cr  | shift(x, 2, fill=5)           | np.r_[5, 5, x[:-2]]
cl  | shift(A, -1, axis=0, fill=k)  | np.vstack([A[1:], k])
cl  | shift(k, 7)                   | np.zeros(3)
crl | roll(x, 3)                    | np.roll(x, 3)
cl  | roll(A, -1, axis=1)           | np.roll(A, -1, 1)
cl  | fft(A)                        | np.fft.fft2(A, norm="ortho")
cl  | ifft(A, axis=0)               | np.fft.ifft(A, axis=0, norm="ortho")
c   | conv(x, k)                    | np.convolve(x, k, "same")
c   | conv(k, x)                    | signal.convolve(k, x, "same")
c   | conv(U, A)                    | signal.convolve(U, A, "same")
c   | conv(U, S, edge="wrap")       | ndimage.convolve(U, S, mode="wrap")
c   | conv(U, S, edge="reflect")    | ndimage.convolve(U, S, mode="reflect")
c   | conv(A, kron(S, S))           | signal.convolve(A, np.kron(S, S), "same")
l   | wavelet(x, "db2", 1)          | np.concatenate(pywt.dwt(x, "db2", "periodization"))
l   | wavelet(x, "haar", 3)         | np.concatenate(pywt.wavedec(x, "haar", "periodization", 3))
l   | wavelet(x, "db2", 2, redundant=true) | np.concatenate(pywt.swt(x, "db2", 2, trim_approx=True, norm=True))
    | sum_squares(wavelet(U, "db4", 2)) | (U**2).sum()
l   | iwavelet(x, "haar", 2)        | pywt.waverec(np.split(x, [2, 4]), "haar", "periodization")
l   | iwavelet(wavelet(U, "sym4", 2), "sym4", 2, shape=[4, 8]) | U
l   | iwavelet(wavelet(U, "db2", 2, true), "db2", 2, shape=[4, 8], redundant=true) | U
cl  | reshape(A, 2, -1)             | A.reshape(2, 6)
cl  | hstack(A, B, A[:, 0])         | np.column_stack([A, B, A[:, 0]])
cl  | hstack(x, 0, k)               | np.r_[x, 0, k]
cl  | vstack(A, k, S)               | np.vstack([A, k, S])
c   | cov(A)                        | np.cov(A.T)
    | cov(A, ddof=0)                | np.cov(A.T, ddof=0)
f   | eye(3) + ones(3, 3) + zeros(3, 3) | np.eye(3) + 1
f   | linspace(-1, 2, 5)            | np.linspace(-1, 2, 5)
f   | randn(2, 3, seed=4)           | np.random.default_rng(4).normal(size=(2, 3))
ft  | 2 * range(1, 9, 3)            | np.array([2, 8, 14])
ft  | len(A)                        | 4
f   | size(A) + size(A, 1)          | 15
"""


class Case(NamedTuple):
    marks: str
    call: str
    truth: str

    def data(self, kind="real", length=8):
        rng = np.random.default_rng(1)
        shapes = SHAPES | {"x": (length,), "y": (length,)}
        data = {name: rng.uniform(-0.9, 0.9, shapes[name]) for name in shapes if re.search(rf"\b{name}\b", self.call)}
        if kind == "complex":
            return {name: value + 1j * rng.uniform(-0.9, 0.9, value.shape) for name, value in data.items()}
        return {name: value * (abs(value) > 0.3) for name, value in data.items()} if kind == "sparse" else data

    def expected(self, data):
        modules = {"np": np, "special": special, "signal": signal, "ndimage": ndimage, "pywt": pywt}
        return np.asarray(eval(self.truth, modules | {"Rotation": Rotation} | data))

    def built(self, operands):
        return eval(self.call, vars(po) | {"solve": po.solve_linear, "true": True} | operands)


CASES = [Case(*map(str.strip, line.split("|"))) for line in TABLE.strip("\n").splitlines()]


def cases(wanted=lambda case: True, kinds=("real", "complex")):
    applies = {"real": ".", "complex": "^[a-z]*c[a-z]*:", "sparse": r":.*\b[ABSU]\b"}
    chosen = [(c, kind) for c in CASES for kind in kinds if wanted(c) and re.search(applies[kind], f"{c[0]}:{c[1]}")]
    return pytest.mark.parametrize(("case", "kind"), chosen, ids=[f"{case.call} {kind}" for case, kind in chosen])


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


class Varying:
    """A case whose operands are unknowns, in its normal spelling, and the real part of a random sum of its entries."""

    def __init__(self, case, kind, length=8):
        data = case.data(kind, length)
        units = (1, 1j) if kind == "complex" else (1,)
        self.parts = {name: {unit: unknown(value.shape) for unit in units} for name, value in data.items()}
        point = {node: (data[name] / unit).real for name in data for unit, node in self.parts[name].items()}
        self.case, self.layout = case, Layout(list(point))
        self.x = self.layout.pack(point)
        operands = {name: po.Expr(node) for name, node in self.operands({node: node for node in point}).items()}
        self.node = Rewriter(lambda node: simplified(node, Facts(Values())))(case.built(operands).node)
        rng = np.random.default_rng(2)
        self.weights = np.asarray(sum(unit * rng.normal(size=self.node.shape) for unit in units))
        self.scalar = total(real(constant(self.weights) * self.node))
        self.directions = rng.normal(size=(2, len(self.x)))

    def operands(self, point):
        return {name: sum(unit * point[node] for unit, node in parts.items()) for name, parts in self.parts.items()}

    def truth(self, x):
        return self.case.expected(self.operands(self.layout.unpack(x)))

    def slope(self, x, direction, h=1e-6):
        return (self.truth(x + h * direction) - self.truth(x - h * direction)) / (2 * h)


def test_every_function_has_a_case():
    called = {name for case in CASES for name in re.findall(r"(\w+)\(", case.call)}
    assert set(FUNCTIONS) - ON_LABELS <= called


@cases(kinds=("real", "complex", "sparse"))
def test_value_in_text_and_in_python(case, kind):
    data = case.data(kind)
    expected = case.expected(data)
    if kind == "sparse":
        data = {name: sparse.csr_array(value) if value.ndim == 2 else value for name, value in data.items()}
    text = "".join(f"param {name}\n" for name in data) + f"var t\nminimize t^2\nshow out = {case.call}"
    found = [po.parse(text).solve(data)["out"]]
    if "t" not in case.marks:
        model = po.Model()
        operands = {name: model.param(name, value) for name, value in data.items()}
        model.minimize(model.var("t") ** 2)
        model.show("out", case.built(operands))
        found.append(model.solve()["out"])
    for value in found:
        assert np.shape(value) == expected.shape
        np.testing.assert_allclose(value, expected, rtol=1e-9, atol=1e-10)


@cases(lambda case: "f" not in case.marks)
def test_first_derivatives_against_finite_differences(case, kind):
    f = Varying(case, kind)
    at = f.layout.at(Values(), f.x)
    np.testing.assert_allclose(at(f.node), f.truth(f.x), atol=1e-10)
    jacobian = Jacobians(f.layout, Values())([f.node], at)[0].dense()
    for direction in f.directions:
        np.testing.assert_allclose(jacobian @ direction, f.slope(f.x, direction).ravel(), rtol=1e-6, atol=1e-7)
    # The reverse product is the Jacobian's adjoint.
    np.testing.assert_allclose(
        at(gradient(f.scalar, f.layout.variables)), (f.weights.ravel() @ jacobian).real, atol=1e-9
    )
    assert "l" not in case.marks or f.node.degree <= 1


@cases(lambda case: "f" not in case.marks)
def test_hessian_against_finite_differences(case, kind):
    f = Varying(case, kind)
    (u, v), h = f.directions, 3e-5
    expected = np.sum(f.weights * (f.slope(f.x + h * u, v, h) - f.slope(f.x - h * u, v, h))).real / (2 * h)
    smooth = Smooth(f.scalar, f.layout)
    hessian = smooth.hessian(Jacobians(f.layout, Values()), f.layout.at(Values(), f.x))
    assert u @ (hessian @ v) == pytest.approx(expected, rel=1e-4, abs=1e-4)
    work = smooth.product.bind(Values())
    work.x[:] = np.r_[f.x, v]
    work.run(0)
    np.testing.assert_allclose(work.run(1)[0], hessian @ v, atol=1e-8)


def compiled_against_values(f):
    work = Smooth(f.scalar, f.layout).first.bind(Values())
    for x in (f.x / 2, f.x):  # Twice, since the buffers are used again.
        work.x[:] = x
        assert work.run(0)[0] == pytest.approx(np.sum(f.weights * f.truth(x)).real, rel=1e-8, abs=1e-9)
        expected = f.layout.at(Values(), x)(gradient(f.scalar, f.layout.variables))
        np.testing.assert_allclose(work.run(1)[0], expected, rtol=1e-8, atol=1e-9)


@cases(lambda case: "f" not in case.marks)
def test_compiled_program(case, kind):
    compiled_against_values(Varying(case, kind))


@cases(lambda case: "r" in case.marks)
def test_compiled_program_in_blocks(case, kind):
    compiled_against_values(Varying(case, kind, 20_011))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("log(1 + exp([-800, 800]))", [0, 800]),
        ("softplus([-800, 800]) + sigmoid([-800, 800])", [0, 801]),
        ("logsumexp([1000, 1000])", 1000 + np.log(2)),
        ("exp(logsumexp([-inf, -inf]))", 0),
        ("softmax([0, -inf])", [1, 0]),
        ("sum(zeros(0)) + prod(zeros(0)) + norm2(zeros(0))", 1),
        ("huber(3, inf)", 4.5),
    ],
)
def test_extreme_values(call, expected):
    assert po.parse(f"var t\nminimize t^2\nshow out = {call}").solve()["out"] == pytest.approx(expected)


MOST_CALLS = 60
ODD_OPERANDS = ["-1", "0", "2.5", "1j", "inf", '"db2"', "{1, 2}", "zeros(0)", "zeros(2, 0)", "v", "v'", "M", "C", "t"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_wrong_arguments_are_model_errors(name):
    rng, escaped = np.random.default_rng(0), []
    calls = ["", *ODD_OPERANDS]
    for case in CASES:  # A call that is right, with each of its plain arguments spoilt in turn.
        if case.call.startswith(f"{name}(") and re.search("[,=]", case.call) and case.call.count("(") == 1:
            inside = case.call[len(name) + 1 : -1]
            for match in re.finditer(r'"\w+"|\[.*?\]|-?[\w.]+(?![\w=])', inside):
                calls += [inside[: match.start()] + odd + inside[match.end() :] for odd in ODD_OPERANDS]
    calls += [", ".join(rng.choice(ODD_OPERANDS, 2)) for _ in range(6)]
    opening = "".join(f"param {n} = randn({str(list(shape))[1:-1]})\n" for n, shape in SHAPES.items())
    for call in calls[:15] + list(rng.permutation(calls[15:])[:MOST_CALLS]):
        used = "".join(line + "\n" for line in opening.splitlines() if re.search(rf"\b{line[6]}\b", call))
        text = f"{used}var t, v[4], M[2, 2], C[2, 2, 3]\nminimize t^2\nshow out = {name}({call})"
        try:
            po.parse(text).solve().to_dict()
        except po.ModelError:
            pass
        except Exception as error:
            escaped.append(f"{name}({call}): {error!r}")
    assert not escaped


@pytest.mark.parametrize("family", ["haar", "db10"])
@pytest.mark.parametrize("shape", [(8,), (8192,), (16, 8), (4, 8, 12)])
def test_the_redundant_synthesis_of_any_coefficients_is_that_of_pywavelets(family, shape):
    rng = np.random.default_rng(0)
    _, *levels = pywt.swtn(np.zeros(shape), family, 2, trim_approx=True)
    coarse = rng.normal(size=shape)
    details = [{band: rng.normal(size=shape) for band in sorted(level)} for level in levels]
    flat = np.ravel([coarse, *(band for level in details for band in level.values())])
    text = f'param c\nvar x\nminimize x^2\nshow u = iwavelet(c, "{family}", 2, shape={list(shape)}, redundant=true)'
    expected = pywt.iswtn([coarse, *details], family, norm=True)
    np.testing.assert_allclose(po.parse(text).solve({"c": flat})["u"], expected, atol=1e-12)
