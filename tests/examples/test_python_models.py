"""A model built in Python gives the answer of its .opt file."""

import numpy as np
import pytest
from examples.gallery import DATA, A, answer, b, near, numbers, t, y

import plainopt as po


def production(m):
    first, second, third = (m.var(name, lower=0) for name in "甲乙丙")
    m.maximize(40 * first + 45 * second + 24 * third)
    m.subject_to(2 * first + 3 * second + third <= 100, name="A")
    m.subject_to(3 * first + 3 * second + 2 * third <= 120, name="B")


def ridge(m):
    x = m.var("x", 4)
    m.minimize(0.5 * po.sum_squares(A @ x - b) + m.param("mu", 0.1) * po.sum_squares(x))


def lasso(m):
    x = m.var("x", 40)
    m.minimize(0.5 * po.sum_squares(numbers("A_wide") @ x - numbers("b_wide")) + m.param("mu", 0.1) * po.norm1(x))


def phaselift(m):
    probes, X = np.load(DATA / "A_complex.npy"), m.var("X", (4, 4), complex=True, psd=True)
    m.minimize(po.real(po.trace(X)))
    m.subject_to(po.real(po.diag(probes @ X @ probes.conj().T)) == numbers("magnitudes") ** 2)


def decay(m):
    a, k = m.var("a", start=1), m.var("k", lower=0, start=0.1)
    m.minimize(po.sum_squares(a * po.exp(-k * t) - y))


def rosenbrock(m):
    x, y = m.var("x", start=-1.2), m.var("y", start=1)
    m.minimize(100 * (y - x**2) ** 2 + (1 - x) ** 2)


@pytest.mark.parametrize("build", [production, ridge, lasso, phaselift, decay, rosenbrock])
def test_python_and_text_agree(build):
    model = po.Model()
    build(model)
    built, written = model.solve(), answer(build.__name__)
    assert (built.status, built.kind, built.backend) == (written.status, written.kind, written.backend)
    assert built.objective == near(written.objective)
    for name, value in written.variables.items():
        assert built[name] == near(value)
