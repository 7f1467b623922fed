"""The public test sets, against their published answers."""

import csv
import json

import highspy
import numpy as np
import pytest
import reference

import plainopt as po
from plainopt.command import main


def test_nist_nonlinear_reaches_the_certified_digits_from_both_starts():
    worst = {}
    for name in reference.NONLINEAR:
        problem = reference.certified(reference.folder("nist-nls") / f"{name}.dat")
        for k, start in enumerate(problem.starts):
            result = po.parse(reference.nonlinear_model(name, problem, start)).solve({"x": problem.x, "y": problem.y})
            assert (result.status, result.backend, result.method) == ("locally_optimal", "newton", "lm"), name
            worst[name, k] = reference.digits([result[b] for b in problem.names], problem.values)
            errors = reference.digits([result.stderr[b] for b in problem.names], problem.errors)
            assert errors >= 4 or name == "Lanczos1", name  # Its residuals are rounding errors.
    assert len(worst) == 54
    assert {run: found for run, found in worst.items() if found < 6} == {}
    assert np.mean(list(worst.values())) >= 10


@pytest.mark.parametrize("name", reference.LINEAR)
def test_nist_linear_reaches_seven_digits(name):
    problem = reference.certified(reference.folder("nist-lls") / f"{name}.dat")
    result = po.parse(reference.linear_model(problem)).solve({"x": problem.x, "y": problem.y})
    assert result.status == "optimal"
    assert reference.digits([result[b] for b in problem.names], problem.values) >= 7
    assert reference.digits([result.stderr[b] for b in problem.names], problem.errors) >= 7


def netlib(capsys, wanted):
    folder = reference.folder("netlib")
    with (folder / "answers.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == wanted]
    for row in rows:
        status = main([str(path := folder / f"{row['name']}.mps"), "--json"])
        yield row, path, status, json.loads(capsys.readouterr().out)


def test_netlib_gives_the_published_optima_through_the_command(capsys):
    solved = list(netlib(capsys, "optimal"))
    assert len(solved) == 33
    for row, _, status, found in solved:
        truth = float(row["exact"] or row["published"]) + float(row["objective_constant"] or 0)
        assert (status, found["status"]) == (0, "optimal"), row["name"]
        assert found["objective"] == pytest.approx(truth, rel=1e-9 if row["exact"] else 1e-6), row["name"]


def outcome_with_only(path, names):
    """HiGHS's own word on the file's model, with every limit but the named ones taken away."""
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("simplex_strategy", 4)
    highs.readModel(str(path))
    lp = highs.getLp()
    rows, bounds = np.isin(lp.row_names_, names), [name.rpartition(" ")[0] for name in names]
    lp.row_lower_, lp.row_upper_ = np.where(rows, lp.row_lower_, -np.inf), np.where(rows, lp.row_upper_, np.inf)
    lp.col_lower_ = np.where([f"{name} >=" in bounds for name in lp.col_names_], lp.col_lower_, -np.inf)
    lp.col_upper_ = np.where([f"{name} <=" in bounds for name in lp.col_names_], lp.col_upper_, np.inf)
    lp.col_cost_ = np.zeros(lp.num_col_)
    highs.passModel(lp)
    highs.run()
    return highs.getModelStatus().name


def test_netlibs_infeasible_models_name_irreducible_conflicts(capsys):
    refused = list(netlib(capsys, "infeasible"))
    assert len(refused) == 7
    for row, path, status, found in refused:
        names = found["conflict"]
        assert (status, found["backend"], found["warnings"]) == (3, "highs", []), row["name"]
        assert outcome_with_only(path, names) == "kInfeasible", row["name"]
        for spared in names:
            assert outcome_with_only(path, [name for name in names if name != spared]) == "kOptimal", spared
