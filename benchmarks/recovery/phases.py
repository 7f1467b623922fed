"""Planted signals, and the magnitudes of their measurements."""

import numpy as np

from benchmarks.recovery.case import Case


def gaussian(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def distance(found, truth):
    """Relative, and up to a phase or a sign."""
    return np.linalg.norm(found * np.exp(1j * np.angle(np.vdot(found, truth))) - truth) / np.linalg.norm(truth)


def make_rows(rng, n=64):
    A, x = gaussian(rng, 6 * n, n), gaussian(rng, n)
    return {"A": A, "b": np.abs(A @ x)}, x


def make_padded(rng, side=None):
    side = side or rng.choice([8, 16, 24, 32])
    image = rng.uniform(size=(side, side))
    return {
        "B": np.abs(np.fft.fft2(np.pad(image, (0, side)), norm="ortho")),
        "support": np.pad(np.ones_like(image), (0, side)),
    }, image


def make_scan(rng, side=None):
    """One probe, of half the object's side, in steps of half its own."""
    side = side or rng.choice([16, 32, 64])
    width, psi = side // 2, gaussian(rng, side, side)
    probe, places = np.exp(2j * np.pi * rng.uniform(size=(width, width))), range(0, side, width // 2)
    Q = np.array([np.roll(np.pad(probe, (0, side - width)), (i, j), (0, 1)) for i in places for j in places])
    return {"Q": Q, "B": np.abs(np.fft.fft2(Q * psi, norm="ortho"))}, psi


def has_image(result, data, image):
    found = result["U"][: len(image), : len(image)]
    return min(distance(found, image), distance(found[::-1, ::-1], image)) < 1e-5


SIGNAL = Case(make_rows, lambda result, data, x: distance(result["x"], x) < 1e-6)
CASES = {
    "phase_equations": SIGNAL,
    "phase_intensity": SIGNAL,
    "phase_amplitude": SIGNAL,
    "phase_fourier": Case(make_padded, has_image, 15),
    "ptychography": Case(make_scan, lambda result, data, psi: distance(result["psi"], psi) < 1e-6),
}
