"""Markov decision processes, against value iteration; and the widest margin, against scikit-learn."""

import numpy as np

from benchmarks.recovery.case import Case

GAMMA = 0.9


def values(P, r, gamma=GAMMA):
    V = np.zeros(r.shape[1])
    for _ in range(int(30 / (1 - gamma))):
        V = (r + gamma * P @ V).max(axis=0)
    return V


def process(random, states, actions=4):
    """Each action leads to a few likely states, so that the choice matters beyond the next reward."""
    P = random.dirichlet(np.full(states, 3 / states), (actions, states))
    return {"P": P, "r": random.standard_normal((actions, states))}


def bellman(random, states=200):
    data = process(random, states)
    return data, values(**data)


def policy(random, states=50):
    data, V = bellman(random, states)
    rho = random.dirichlet(np.ones(states))
    return data | {"rho": rho}, rho @ V


def policy_network(random, states=50):
    data, best = policy(random, states)
    return data | {"F": np.eye(states), "mu": 1e-6}, best


def svm_margin(random, points=100, features=5):
    from sklearn.svm import SVC

    normal = random.standard_normal(features)
    normal /= np.linalg.norm(normal)
    A = random.standard_normal((points, features))
    b = np.sign(A @ normal)
    A += 0.3 * np.outer(b, normal) + random.standard_normal(features)
    return {"A": A, "b": b}, 1 / np.linalg.norm(SVC(C=1e8, kernel="linear", tol=1e-8).fit(A, b).coef_)


CASES = {
    "bellman": Case(bellman, lambda result, _, V: np.allclose(result["V"], V, atol=1e-8)),
    "policy": Case(policy, lambda result, _, best: abs(result.objective - best) <= 1e-8),
    "policy_network": Case(policy_network, lambda result, _, best: 0 <= best - result.objective <= 1e-2),
    "svm_margin": Case(svm_margin, lambda result, _, margin: abs(result["gamma"] / margin - 1) <= 1e-4),
}
