"""General constraints, against published optima and SciPy's SLSQP."""

import re

import pytest

import plainopt as po

from .problems import PROBLEMS


def test_the_default_options_solve_as_many_as_slsqp():
    ours = {number for number, p in PROBLEMS.items() if p.is_solved_by(po.parse(p.text).solve())}
    theirs = {number for number, p in PROBLEMS.items() if (found := p.slsqp()).success and p.is_solved_at(found.x)}
    assert len(theirs) >= 36  # Otherwise a slip in the Python formulas would make the race easy.
    assert len(ours) >= len(theirs), f"unsolved: {sorted(PROBLEMS.keys() - ours)}"


@pytest.mark.parametrize(
    ("number", "name"), [(number, name) for number, p in PROBLEMS.items() for name in re.findall(r"(\w+):", p.text)]
)
def test_a_dual_is_the_slope_of_the_optimum(number, name):
    text, step = PROBLEMS[number].text, 1e-3
    shifted = po.parse("param nudge\n" + re.sub(rf"{name}:[^;]*", r"\g<0> + nudge", text))
    above, below = (shifted.solve({"nudge": nudge}, tolerance=1e-9).objective for nudge in (step, -step))
    assert po.parse(text).solve().duals[name] == pytest.approx((above - below) / (2 * step), rel=1e-3, abs=1e-5)
