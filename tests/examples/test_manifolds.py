"""Spheres, orthonormal columns and rotations."""

import numpy as np
from examples.gallery import DATA, answer, near, solve

POINTS = np.random.default_rng(0).normal(size=(7, 30))
POINTS -= POINTS.mean(axis=1, keepdims=True)
AXES, SPREADS, _ = np.linalg.svd(POINTS)
LINES = np.load(DATA / "common_lines.npy")


def outcome(result):
    return result.to_dict()["class"], result.status


def test_sphere():
    assert outcome(answer("sphere")) == ("nonlinear", "optimal")
    assert answer("sphere").objective == near(answer("sphere_sdp").objective, 1e-5)


def test_pca():
    result = solve("pca", {"A": POINTS})
    assert outcome(result) == outcome(answer("pca")) == ("nonlinear", "optimal")
    assert result.objective == near(np.sum(SPREADS[:2] ** 2))
    assert result["X"] @ result["X"].T == near(AXES[:, :2] @ AXES[:, :2].T)


def test_pca_reconstruction():
    result = solve("pca_reconstruction", {"A": POINTS})
    assert outcome(result) == outcome(answer("pca_reconstruction")) == ("nonlinear", "optimal")
    assert result.objective == near(np.sum(SPREADS[2:] ** 2))
    assert result["X"] @ result["X"].T == near(AXES[:, :2] @ AXES[:, :2].T)


def test_cryo_em():
    result = answer("cryo_em")
    assert outcome(result) == ("nonlinear", "optimal")
    u = np.einsum("ikl,ijl->ijk", result["R"], LINES)
    assert u == near(u.swapaxes(0, 1))
    assert np.linalg.det(result["R"]) == near(1)


def test_cryo_em_inner():
    result, count = answer("cryo_em_inner"), len(LINES)
    assert outcome(result) == ("nonlinear", "optimal")
    assert result.objective == near(count * (count - 1) - answer("cryo_em").objective / 2)
    S = np.einsum("ijk,jil->ikjl", LINES[..., :2], LINES[..., :2]).reshape(2 * count, -1)
    relaxed = solve("cryo_em_sdp", {"K": count, "S": S, "W": np.ones_like(S)})
    assert result.objective <= relaxed.objective * (1 + 1e-5)
