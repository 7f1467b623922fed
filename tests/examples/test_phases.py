"""The examples of phase retrieval, against the signals that are planted in them."""

import numpy as np
import pytest
from examples.gallery import answer, solve

import plainopt as po
from benchmarks.recovery.phases import distance, has_image, make_scan


def drawn(*shape, seed):
    """What `randn` gives in a model."""
    text = f"var t; minimize t^2; show drawn = randn({', '.join(map(str, shape))}, seed={seed})"
    return np.asarray(po.parse(text).solve().to_dict()["shown"]["drawn"])


def assert_planted(name, kind):
    result = answer(name)
    assert (result.status, result.to_dict()["class"], result.method) == ("optimal", kind, "phase_retrieval")
    assert distance(result["x"], drawn(16, seed=3) + 1j * drawn(16, seed=4)) < 1e-9
    assert result.objective == pytest.approx(0, abs=1e-15)


def test_phase_equations():
    assert_planted("phase_equations", "nonlinear")


def test_phase_intensity():
    assert_planted("phase_intensity", "least_squares")


def test_phase_amplitude():
    assert_planted("phase_amplitude", "least_squares")


def test_phase_fourier():
    result = answer("phase_fourier")
    assert (result.status, result.to_dict()["class"]) == ("optimal", "nonlinear")
    assert has_image(result, None, np.abs(drawn(16, 16, seed=1))[:8, :8])


def test_ptychography():
    result = answer("ptychography")
    assert (result.status, result.to_dict()["class"]) == ("optimal", "least_squares")
    assert distance(result["psi"], 3 + drawn(16, 16, seed=1) + 1j * drawn(16, 16, seed=2)) < 1e-9
    data, psi = make_scan(np.random.default_rng(0), 16)
    assert distance(solve("ptychography", data)["psi"], psi) < 1e-9
