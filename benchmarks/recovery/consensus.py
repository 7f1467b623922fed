"""Planted data for sample consensus."""

import numpy as np

from benchmarks.recovery.case import Case


def make_line(rng, count=500):
    """Two points in five are outliers, and the noise of the others nearly fills the threshold."""
    t, slope, level = rng.uniform(-5, 5, count), *rng.normal(0, 2, 2)
    inside = rng.permutation(count) >= 0.4 * count
    noise = np.where(inside, rng.uniform(-0.09, 0.09, count), rng.uniform(0.5, 20, count))
    return {"t": t, "b": slope * t + level + noise, "tol": 0.1}, inside


def counts_every_inlier(result, data, inside):
    residual = result["slope"] * data["t"] + result["level"] - data["b"]
    return (np.abs(residual[inside]) <= data["tol"]).all()


CASES = {"ransac": Case(make_line, counts_every_inlier)}
