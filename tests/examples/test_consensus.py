"""Sample consensus."""

import numpy as np
from examples.gallery import answer, near, solve


def test_ransac():
    result = answer("ransac")
    assert (result.to_dict()["class"], result.status, result.objective) == ("nonlinear", "feasible", 60)
    assert (result["slope"], result["level"]) == near((2, 1), 0.05)

    rng, t = np.random.default_rng(0), np.linspace(0, 10, 100)
    inside = rng.permutation(100) >= 40
    b = 3 - t + np.where(inside, rng.uniform(-0.05, 0.05, 100), rng.uniform(1, 20, 100))
    found = solve("ransac", {"t": t, "b": b}, seed=1)
    assert np.array_equal(np.abs(found["slope"] * t + found["level"] - b) <= 0.1, inside)
    assert np.count_nonzero(np.abs(np.polyval(np.polyfit(t, b, 1), t) - b) <= 0.1) < 10
    assert solve("ransac", {"t": t, "b": b}, seed=1).variables == found.variables
