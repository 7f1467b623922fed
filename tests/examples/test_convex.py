"""The convex examples have the same optimum by the default engine and by CVXPY."""

import pytest
from examples.gallery import FOLDER, answer, same_value, solve


@pytest.mark.parametrize("name", sorted(path.stem for path in (FOLDER / "convex").glob("*.opt")))
def test_the_engines_agree(name):
    default, by_cvxpy = answer(name), solve(name, backend="cvxpy")
    assert (default.status, by_cvxpy.status) == ("optimal", "optimal")
    assert default.objective == same_value(by_cvxpy.objective)
