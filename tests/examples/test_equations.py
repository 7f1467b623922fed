"""Markov decision processes against value iteration and the linear program, and the margin against the hard SVM."""

import numpy as np
from examples.gallery import DATA, answer, near, numbers, solve

from benchmarks.recovery.equations import values

V = values(np.load(DATA / "transitions.npy"), numbers("rewards"))


def test_bellman():
    result = answer("bellman")
    assert (result.to_dict()["class"], result.status, result.method) == ("nonlinear", "optimal", "semismooth_newton")
    assert result["V"] == near(V, 1e-10)
    assert result["V"] == near(answer("bellman_lp")["V"])
    assert np.array_equal(result["action"], answer("bellman_lp")["action"])


def test_policy():
    result = answer("policy")
    assert (result.to_dict()["class"], result.status) == ("nonlinear", "locally_optimal")
    assert result.objective == near(V.mean(), 1e-10)
    assert np.array_equal(result["p"], np.arange(len(result["p"]))[:, None] == answer("bellman_lp")["action"])


def test_policy_network():
    results = [answer("policy_network"), *(solve("policy_network", {"mu": mu}) for mu in (1e-6, 1e-8))]
    assert {(result.to_dict()["class"], result.status) for result in results} == {("nonlinear", "locally_optimal")}
    first, second, third = (V.mean() - result.objective for result in results)
    assert 0 < third < second / 10 < first / 100 < 1e-3


def test_a_policy_network_has_no_maximum_without_its_penalty():
    result = solve("policy_network", {"mu": 0})
    assert result.status == "failed"
    assert "grow without limit" in result.warnings[0]


def test_svm_margin():
    result = answer("svm_margin")
    assert (result.to_dict()["class"], result.status) == ("nonlinear", "locally_optimal")
    assert result["gamma"] == near(answer("svm_hard")["margin"])
