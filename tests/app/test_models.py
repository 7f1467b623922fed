import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import plainopt as po
from plainopt.dsl.core.tree import walk

ROOT = Path(__file__).parents[2]
FIT = "param t; param y; var a, k start 1; minimize sum_squares(a * exp(-k * t) - y)"
T = np.linspace(0, 3, 20)


def test_the_version_is_the_installed_one():
    assert metadata.version("plainopt") == po.__version__


def test_a_plan_is_reused_for_new_numbers_and_dropped_when_a_fact_changes():
    model = po.parse("param mu; var x >= -1 <= 2 start 1; minimize mu * x^2 + x")
    plans = []
    for mu, kind, x in [(1, "convex", -0.5), (2, "convex", -0.25), (-1, "nonlinear", 2), (4, "convex", -0.125)]:
        result = model.solve({"mu": mu})
        assert (result.kind, result["x"]) == (kind, pytest.approx(x))
        plans.append(model._plan)
    assert [a is b for a, b in zip(plans, plans[1:] + plans[:1])] == [True, False, False, False]


@pytest.mark.parametrize("count", [20, 40_000])
def test_a_model_and_its_result_keep_none_of_the_data(count):
    model, t = po.parse(FIT), np.linspace(0, 3, count)
    result = model.solve({"t": t, "y": np.exp(-t / 2)})
    watched = weakref.ref(t)
    del t
    gc.collect()
    assert watched() is None
    assert result["k"] == pytest.approx(0.5)


def test_solves_of_one_model_do_not_disturb_each_other():
    model, rates = po.parse(FIT), np.linspace(0.2, 2, 60)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: model.solve({"t": T, "y": 3 * np.exp(-k * T)}), rates))
    assert [result["k"] for result in results] == pytest.approx(rates)
    assert model.solve({"t": T, "y": 3 * np.exp(-rates[0] * T)})["k"] == results[0]["k"]


def test_the_callers_options_override_the_files():
    model = po.parse('var x start 3; minimize cosh(x); option method = "gradient"; option max_iterations = 1')
    assert (model.solve().method, model.solve().status) == ("gradient", "limit")
    assert model.solve(method="newton", max_iterations=50).status == "optimal"
    assert model.solve(backend="cvxpy", max_iterations=50).method == "clarabel"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tolerence": 1e-3}, "Did you mean `tolerance`"),
        ({"starts": 0}, "from 1"),
        ({"backend": "highs", "method": "lm"}, "belongs to newton"),
        ({"method": "lm", "step": 0.1}, "no use for"),
    ],
)
def test_wrong_options_are_refused(options, words):
    with pytest.raises(po.ModelError, match=words):
        po.parse("var x; minimize x^2").solve(**options)


def test_a_shown_value_that_cannot_be_computed_does_not_cost_the_answer():
    result = po.parse("var X[2, 2]; minimize sum_squares(X - [[1, 2], [3, 4]]); show v = eigvecs(X)").solve()
    assert (result.status, result.to_dict()["shown"]) == ("optimal", {"v": None})
    assert "symmetric" in result.warnings[0]


def test_a_python_models_params_are_matched_by_label_at_each_solve():
    m = po.Model()
    P = m.set("P", ["a", "b"])
    x = m.var("x", P)
    m.minimize(po.sum_squares(x - m.param("c", shape=P) - m.param("d", {"b": 0, "a": 0})))
    assert m.solve({"c": {"b": 2, "a": 1}, "d": {"a": 10, "b": 20}})["x"] == pytest.approx([11, 22])
    assert m.solve({"c": [3, 4]})["x"] == pytest.approx([3, 4])
    with pytest.raises(po.ModelError, match='no value for "b"'):
        m.solve({"c": {"a": 1}})


@pytest.mark.parametrize("name", ["mask.npy", "mask.json"])
def test_stored_truth_values_are_a_mask(tmp_path, name):
    np.save(tmp_path / "mask.npy", [True, False, True])
    (tmp_path / "mask.json").write_text("[true, false, true]")
    result = po.parse("param mask; var x; show kept = [10, 20, 30][mask]").solve({"mask": tmp_path / name})
    assert result["kept"].tolist() == [10, 30]


def test_a_shown_value_that_rests_on_a_gap_says_where():
    result = po.parse("param y; var x; show total = sum(y)").solve({"y": [1, np.nan]})
    assert "`y` holds NaN in row 1" in result.warnings[0]


@pytest.mark.parametrize("example", ["production.opt", "smooth/decay.opt", "planning/transport.opt"])
def test_a_result_can_be_sent_to_another_process(example):
    result = po.solve(ROOT / "examples" / example)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.to_dict(), str(copy)) == (result.to_dict(), str(result))


def test_sums_that_a_python_loop_writes_are_packed_and_keep_their_value():
    random = np.random.default_rng(0)
    cost, people, m = random.random((12, 12)), [f"p{k}" for k in range(12)], po.Model()
    x = m.var("x", (m.set("P", people), 12), lower=0)
    m.minimize(3 - sum(-cost[i, j] * x[p, j] for i, p in enumerate(people) for j in range(12)))
    m.subject_to({p: sum(x[p, j] for j in range(12)) == 1 for p in people})
    m.subject_to(sum(x[p, j] for p in people) == 1 for j in range(12))
    assert m.solve().objective == pytest.approx(3 + cost[linear_sum_assignment(cost)].sum())
    assert len(walk([m._plan.problem.objective])) < 12
