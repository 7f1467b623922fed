"""What each atom claims of itself: curvature, sign, monotonicity and prox."""

import numpy as np
import pytest

from plainopt.backends.cvxpy.spellings import SPELLINGS
from plainopt.dsl.atoms.axes import Reduction
from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.piecewise import Maximum
from plainopt.dsl.core.arithmetic import Power
from plainopt.dsl.core.tree import CONCAVE, CONVEX, DECREASING, INCREASING, NONNEGATIVE, NONPOSITIVE, Atom, unknown


def kinds(base=Atom):
    return {found for kind in base.__subclasses__() for found in (kind, *kinds(kind))}


CURVED = [k for k in kinds() if k.curvature in (CONVEX, CONCAVE) and k is not Maximum]  # No normal form has Maximum.
ATOMS = [kind() for kind in sorted(CURVED, key=str)] + [Power(p) for p in (-3, -2, -1, -0.5, 0.3, 0.5, 1.5, 3, 4)]
each_atom = pytest.mark.parametrize("atom", ATOMS, ids=lambda atom: f"{type(atom).__name__}{vars(atom) or ''}")


class Known(int):
    def sign(self, node):
        return int(self)


def sample(atom, rng, sign=0):
    z = rng.normal(size=(3, 3)) * rng.choice([0.3, 3])
    if atom.symmetric:
        z = z @ z.T if atom.domain else z + z.T
    return {0: z, NONNEGATIVE: abs(z), NONPOSITIVE: -abs(z)}[sign]


def parameters(atom):
    return [np.array(0.7)] * isinstance(atom, Loss)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def test_every_convex_or_concave_atom_has_a_cvxpy_spelling():
    assert set(SPELLINGS) == {type(atom) for atom in ATOMS}


@each_atom
@pytest.mark.parametrize("sign", [0, NONNEGATIVE, NONPOSITIVE])
def test_curvature_sign_and_monotonicity(atom, sign):
    rng, known, node = np.random.default_rng(0), Known(sign), atom(unknown((3, 3)))
    curvature, own, slope = (
        atom.curvature_of(node, known),
        atom.sign_of(node, known),
        atom.monotonicity_in(node, 0, known),
    )
    for _ in range(40):
        a, b = sample(atom, rng, sign), sample(atom, rng, sign)
        fa, fb, middle, above = (atom.value(z, *parameters(atom)) for z in (a, b, (a + b) / 2, np.maximum(a, b)))
        claims = [
            (curvature & CONVEX, middle, (fa + fb) / 2),
            (curvature & CONCAVE, (fa + fb) / 2, middle),
            (own & NONNEGATIVE, 0, fa),
            (own & NONPOSITIVE, fa, 0),
            (curvature and slope & INCREASING, fa, above),
            (curvature and slope & DECREASING, above, fa),
        ]
        for k, (claimed, smaller, larger) in enumerate(claims):  # Outside the domain a value is NaN, and passes.
            assert not (claimed and np.any(smaller > larger + 1e-9 * (1 + abs(larger)))), k


@each_atom
def test_no_point_nearby_beats_the_prox(atom):
    rng = np.random.default_rng(0)
    for _ in range(10):
        v = rng.normal(size=(3, 3)) * 2
        v = v + v.T if atom.symmetric else v
        shape = v.shape[: 2 - atom.reduced] if isinstance(atom, Reduction) else v.shape
        concave = atom.curvature_of(atom(unknown(v.shape)), Known(NONNEGATIVE)) == CONCAVE
        step = np.asarray(rng.uniform(0.1, 3, shape) * (-1 if concave else 1))
        if (p := atom.prox(v, step, *parameters(atom))) is None:
            return
        others = [p + size * sample(atom, rng) * rng.choice([-1, 1]) for size in (1e-4, 1e-2) for _ in range(20)]
        costs = [np.sum(step * atom.value(z, *parameters(atom))) + np.sum((z - v) ** 2) / 2 for z in (p, *others)]
        assert costs[0] <= np.nanmin(costs) + 1e-12
