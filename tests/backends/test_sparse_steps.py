"""Every linear solver that a sparse pattern can choose gives the step that a dense solve gives."""

import numpy as np
import pytest

from plainopt.backends.numerics.sparse import ACCURACY, Jacobian, Pattern

N = 300


def chain(rng):
    return np.c_[np.arange(N - 1), np.arange(1, N)]


def band(rng):
    return np.arange(N - 5)[:, None] + np.array([0, 2, 5])


def scattered(rng):
    return rng.integers(N, size=(6 * N, 3))


def shuffled_chain(rng):
    return rng.permutation(N)[chain(rng)]


@pytest.mark.parametrize("layout", [chain, band, scattered, shuffled_chain])
def test_a_step_solves_the_normal_equations(layout):
    rng = np.random.default_rng(0)
    columns = layout(rng)
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    pattern = Pattern(rows, columns.ravel(), (len(columns), N))
    for damping in (1.0, 1e-6, 1e-7):  # Later solves use what the pattern has learnt.
        entries, residual = rng.normal(size=len(rows)), rng.normal(size=len(columns))
        dense = np.zeros(pattern.shape)
        np.add.at(dense, (rows, columns.ravel()), entries)
        step = Jacobian(pattern, entries, residual).step(np.full(N, damping))
        gradient = 2 * dense.T @ residual
        left = 2 * dense.T @ (dense @ step) + damping * step + gradient
        assert np.linalg.norm(left) <= 3 * ACCURACY * np.linalg.norm(gradient)
