"""The convex relaxations, against the answers of the models that they relax."""

import numpy as np
from examples.gallery import PLANTED, answer, numbers, same_point, same_value, solve

LIFTED = np.outer(PLANTED.SIGNAL, PLANTED.SIGNAL.conj())


def in_phase(x, truth):
    return x * np.exp(1j * np.angle(np.vdot(x, truth)))


def test_relax_equality():
    assert answer("relax_equality")["x"] == same_point(np.array([-3, 4, -12]) / 13)
    assert answer("relax_equality").objective == same_value(-13)


def test_relax_lower_bound():
    result = answer("relax_lower_bound")
    assert result.objective == same_value(-3.5625)
    assert result["x"] == same_point(-1)
    assert result.objective < solve("local_global", starts=20).objective < result.objective + 0.05


def test_relax_rank():
    result = answer("relax_rank")
    assert result["W"] == same_point(PLANTED.RANK_TWO)
    assert result.objective == same_value(answer("robust_pca").objective)
    assert "relaxed" in str(result)


def test_sphere_sdp():
    result = answer("sphere_sdp")
    values, vectors = np.linalg.eigh([[2, -1, 0, 3], [-1, 1, 2, 0], [0, 2, -1, 1], [3, 0, 1, 0]])
    x = vectors[:, 0]
    assert result.objective == same_value(values[0])
    assert result["X"] == same_point(np.outer(x, x))
    assert result["x"] * np.sign(result["x"] @ x) == same_point(x)


def test_phaselift():
    assert answer("phaselift")["X"] == same_point(LIFTED)
    assert in_phase(answer("phaselift")["x"], PLANTED.SIGNAL) == same_point(PLANTED.SIGNAL)


def test_phaselift_rank():
    result = answer("phaselift_rank")
    assert result["X"] == same_point(LIFTED)
    assert result.objective == same_value(answer("phaselift").objective)
    assert "relaxed" in str(result)


def test_cryo_em_sdp():
    result = answer("cryo_em_sdp")
    assert result.objective == same_value(numbers("line_weights")[::2, ::2].sum())
    assert np.linalg.matrix_rank(result["G"], tol=1e-2) == 3
