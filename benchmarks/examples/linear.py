"""examples/linear, and production.opt."""

import numpy as np

from benchmarks.examples.convex import margins, weights
from benchmarks.examples.data import classes, decisions, incidence, outliers, tall, wide
from benchmarks.examples.entry import convex


def graph(rng, n):
    """A ring with chords, each edge listed both ways. Only a chord can have too few replies."""
    ring, chords = np.arange(n), 3 * n // 10
    starts = rng.integers(n, size=chords)
    tail, head = np.r_[ring, starts], np.r_[ring + 1, starts + rng.integers(2, n - 1, chords)] % n
    replies = np.r_[rng.integers(2, 6, n), rng.integers(1, 4, chords)]
    return {"tail": np.r_[tail, head], "head": np.r_[head, tail], "replies": np.tile(replies, 2)}


def edges(rng, k):
    """The model has a row for each pair of a node and an edge, so it is the model that grows by k²."""
    return {name: value for name, value in graph(rng, 10 * k).items() if name != "replies"}


def journey(rng, k):
    n = 10 * k * k
    return graph(rng, n) | {"net": np.bincount([0, n // 2], [1, -1], n)}


def sampled(rng, k):
    data = tall(rng, k)
    return data | {"b": data["b"] + 1, "rows": np.arange(0, 3 * len(data["b"]) // 4, 10)}


@convex(decisions)
def bellman_lp(m, P, r):
    V = m.var("V", r.shape[1])
    m.minimize(m.sum(V))
    m.subject_to(*(reward + 0.9 * (moves @ V) <= V for moves, reward in zip(P, r)))


@convex(edges)
def closeness(m, tail, head):
    d = m.var("d", (int(tail.max()) + 1,) * 2)
    m.maximize(m.sum(d))
    m.subject_to(m.diag(d) == 0, d[:, head] - d[:, tail] <= 1)


@convex(tall)
def epigraph(m, A, b):
    r, t = b - A @ weights(m, A), m.var("t")
    m.minimize(t)
    m.subject_to(-t <= r, r <= t)


@convex(outliers)
def lad(m, A, b):
    m.minimize(m.norm1(A @ weights(m, A) - b))


@convex(outliers)
def lad_lasso(m, A, b):
    x = weights(m, A)
    m.minimize(m.norm1(A @ x - b) + m.norm1(x))


@convex(outliers)
def laplace(m, A, b):
    m.maximize(-len(b) * np.log(2) - m.sum(m.abs(b - A @ weights(m, A))))


@convex(tall)
def minimax(m, A, b):
    m.minimize(m.max(m.abs(b - A @ weights(m, A))))


@convex(None)
def production(m):
    x = m.var("x", 3, lower=0)
    m.maximize(np.array([40, 45, 24]) @ x)
    m.subject_to(np.array([[2, 3, 1], [3, 3, 2]]) @ x <= np.array([100, 120]))


@convex(None)
def relax_binary(m):
    x = m.var("x", 3, binary=True)
    m.maximize(np.array([60, 100, 120]) @ x)
    m.subject_to(np.array([10, 20, 30]) @ x <= 50)


@convex(wide)
def relax_l0(m, A, b):
    x = weights(m, A)
    m.minimize(m.norm0(x))
    m.subject_to(A @ x == b)


@convex(sampled)
def sampled_feasibility(m, A, b, rows):
    m.subject_to(A[rows] @ weights(m, A) <= b[rows])


@convex(journey)
def shortest_path(m, tail, head, replies, net):
    f = m.var("f", len(tail), lower=0)
    m.minimize(m.sum(f))
    m.subject_to((incidence(tail, len(net)) - incidence(head, len(net))) @ f == net)
    if np.any(replies < 2):
        m.subject_to(f[replies < 2] == 0)


@convex(None)
def slack(m):
    x, u = m.var("x", 3, lower=0), m.var("u", 2, lower=0)
    m.maximize(np.array([40, 45, 24]) @ x)
    m.subject_to(np.array([[2, 3, 1], [3, 3, 2]]) @ x + u == np.array([100, 120]))


@convex(classes)
def svm_l1(m, A, b):
    x, margin = margins(m, A, b)
    m.minimize(m.norm1(x) + m.sum(m.max(1 - margin, 0)))
