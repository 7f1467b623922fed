"""k-means from squared distances."""

import numpy as np

from benchmarks.recovery.case import Case


def clusters(random):
    """Of unequal sizes, and far enough apart for the planted partition to be the best."""
    k = int(random.integers(3, 9))
    labels = random.permutation(np.repeat(np.arange(k), random.integers(15, 80, k)))
    points = 10 * np.linalg.qr(random.standard_normal((8, 8)))[0][labels] + random.standard_normal((len(labels), 8))
    return {"D": ((points[:, None] - points) ** 2).sum(axis=2), "k": k}, labels


def same_partition(found, labels):
    return np.array_equal(found[:, None] == found, labels[:, None] == labels)


CASES = {
    "kmeans_trace": Case(clusters, lambda result, _, labels: same_partition(result["Phi"].argmax(axis=1), labels)),
    "kmeans_orthogonal": Case(clusters, lambda result, _, labels: same_partition(result["Y"].argmax(axis=1), labels)),
}
