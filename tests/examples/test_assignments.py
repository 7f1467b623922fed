"""k-means from squared distances, against scikit-learn on the points themselves."""

import numpy as np
import pytest
from examples.gallery import answer, near, solve
from sklearn.cluster import KMeans

POINTS = np.random.default_rng(0).standard_normal((150, 3)) + 4 * np.eye(3).repeat(50, axis=0)
D = ((POINTS[:, None] - POINTS) ** 2).sum(axis=2)


@pytest.fixture(scope="module")
def inertia():
    return KMeans(3, n_init=20, tol=0, random_state=0).fit(POINTS).inertia_


def test_kmeans_trace(inertia):
    result = solve("kmeans_trace", {"D": D})
    assert (result.to_dict()["class"], result.status) == ("nonlinear", "feasible")
    assert result.objective == near(inertia)
    assert answer("kmeans_trace")["Phi"].sum(axis=0).tolist() == [20, 20, 20]


def test_kmeans_orthogonal(inertia):
    result = solve("kmeans_orthogonal", {"D": D})
    assert (result.to_dict()["class"], result.status) == ("nonlinear", "feasible")
    assert result.objective == near(2 * inertia)
    members = result["Y"] != 0
    assert (members.sum(axis=1) == 1).all()
    assert result["Y"] == near(members / np.sqrt(members.sum(axis=0)))
    assert answer("kmeans_orthogonal").objective == near(2 * answer("kmeans_trace").objective)
