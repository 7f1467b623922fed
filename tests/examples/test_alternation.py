"""Clusters against scikit-learn, and a dictionary against alternation from the planted one."""

import numpy as np
from examples.gallery import near, solve
from sklearn.cluster import KMeans

from benchmarks.recovery.alternation import alternated

RANDOM = np.random.default_rng(4)
PLANTED = np.repeat(np.arange(4), [50, 30, 20, 10])
POINTS = 10 * np.eye(4)[PLANTED] + RANDOM.normal(size=(len(PLANTED), 4))
PEER = KMeans(4, n_init=10, random_state=0).fit(POINTS)


def test_kmeans():
    result = solve("kmeans", {"A": POINTS, "k": 4})
    assert (result.status, result.to_dict()["class"], result.method) == ("feasible", "nonlinear", "lloyd")
    assert result.objective == near(PEER.inertia_)
    assert len(set(zip(result["cluster"], PLANTED))) == len(set(result["cluster"])) == 4


def test_kmeans_assignment():
    result = solve("kmeans_assignment", {"A": POINTS, "k": 4})
    assert (result.status, result.to_dict()["class"], result.method) == ("feasible", "nonlinear", "lloyd")
    assert result.objective == near(PEER.inertia_)
    assert result["Phi"] @ result["H"] == near(PEER.cluster_centers_[PEER.labels_])


def test_dictionary():
    random = np.random.default_rng(0)
    D = random.normal(size=(8, 3))
    data = {"A": D @ (random.normal(size=(3, 30)) * (random.random((3, 30)) < 0.5)), "k": 3, "lambda": 0.01}
    result = solve("dictionary", data)
    assert (result.status, result.to_dict()["class"], result.method) == ("feasible", "nonlinear", "alternation")
    assert result.objective <= 1.05 * alternated(data, D / np.linalg.norm(D))
    assert np.linalg.norm(result["D"]) == near(1)
    assert not solve("dictionary", data | {"lambda": 100})["X"].any()
