"""Why a subexpression is not convex, in words, and the convex spelling or relaxation to try, where there is one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plainopt.dsl.atoms.distances import Nearest
from plainopt.dsl.atoms.elementwise import Exp, Log, Sigmoid
from plainopt.dsl.atoms.losses import Loss
from plainopt.dsl.atoms.matrices import Rank
from plainopt.dsl.atoms.penalties import Inlier
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.atoms.reductions import Nonzero
from plainopt.dsl.core.arithmetic import DIVIDE, MULTIPLY, Bilinear, Power, summands
from plainopt.dsl.core.linear import Transpose
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import AFFINE, CONCAVE, CONVEX, NONNEGATIVE, Node, walk
from plainopt.dsl.model.problem import OBJECTIVE
from plainopt.dsl.structure.culprit import Culprit, Inquiry
from plainopt.dsl.structure.form import is_linear_in_children
from plainopt.dsl.structure.quadratics import unknowns_in
from plainopt.dsl.structure.spellings import scaled

WORDS = {CONVEX: "convex", CONCAVE: "concave"}
COUNTS = {Nonzero: ("nonzeros", "norm1", "norm0"), Rank: ("nonzero singular values", "norm_nuc", "rank")}


class Lesson(NamedTuple):
    """`why` ends a sentence that begins with the node, or with the statement if there is no node."""

    node: Node | None
    why: str
    advice: str = ""


def lesson(culprit: Culprit, inquiry: Inquiry, quote: Callable[[Node], str | None]) -> Lesson:
    """`quote` gives the user's words for a node, if it has any: the atoms inside a function have none."""
    if not culprit.path:
        return Lesson(
            None,
            "is a rotation, and the mean of two rotations is none, so they are no convex set",
            "A convex relaxation leaves out `rotation`, and asks `norm_spectral(R) <= 1` of each matrix R.",
        )
    if culprit.path[0].needed == AFFINE:
        return _of_equation(culprit, inquiry)
    quoted = next((step for step in reversed(culprit.path) if quote(step.node)), None)
    seen = quoted or culprit.path[0]
    if (curvature := inquiry.curvature(seen.node)) and seen.needed != AFFINE:
        why, advice = _of_wrong_way(culprit, inquiry, curvature)
    elif culprit.inner is not None:
        words = quote(culprit.inner)
        why, advice = _of_composition(culprit, inquiry, f"`{words}`" if words else "an argument", seen.needed)
    else:
        why, advice = _of_atom(culprit, inquiry, seen.needed)
    return Lesson(quoted.node if quoted else None, why, advice or _respelling(culprit, inquiry))


def _of_equation(culprit: Culprit, inquiry: Inquiry) -> Lesson:
    relation = next(c.relation for c in inquiry.written.constraints if c.id == culprit.id)
    if relation != "==":
        return Lesson(
            None,
            "is a matrix inequality, which is provably convex only if it is linear",
            "By the Schur complement, `X >> Y @ Y'` is the linear `vstack(hstack(X, Y), hstack(Y', eye(k))) >> 0`.",
        )
    why = "is an equation that is not linear, so a point between two of its solutions need not be one"
    if not (curvature := inquiry.curvature(root := culprit.path[0].node)):
        advice = "The convex hull of the matrices with orthonormal rows or columns is `norm_spectral(X) <= 1`."
        return Lesson(None, why, advice * _is_orthonormal(root, inquiry))
    return Lesson(
        None,
        why,
        f"With `{'<=' if curvature == CONVEX else '>='}` in place of `==` it is convex. If the optimum of that"
        " relaxation meets the equation, it is the optimum of this model too.",
    )


def _is_orthonormal(difference: Node, inquiry: Inquiry) -> bool:
    """Whether it is XᵀX − I, or the like."""
    terms = sorted(summands(difference), key=lambda term: -term[1].degree)
    if len(terms) != 2 or terms[0][0] == terms[1][0] or terms[1][1].degree or terms[0][1].op is not PRODUCT:
        return False
    (_, gram), (_, other) = terms
    a, b = sorted(gram.children, key=lambda factor: len(factor.children))
    is_gram = type(b.op) is Transpose and b.children == (a,) and gram.ndim == 2 and not a.complex
    return is_gram and np.array_equal(inquiry.values(other), np.eye(gram.shape[0]))


def _of_wrong_way(culprit: Culprit, inquiry: Inquiry, curvature: int) -> tuple[str, str]:
    pushed, other = ("larger", "concave") if curvature == CONVEX else ("smaller", "convex")
    if culprit.id != OBJECTIVE:
        why = f"is {WORDS[curvature]}, but the constraint is easier to meet the {pushed} it is"
        return f"{why}, and that needs a {other} function", ""
    why = f"is {WORDS[curvature]}, but the objective gains from making it {pushed}, and that needs a {other} function"
    root, needed = culprit.path[0]
    if inquiry.curvature(root) != AFFINE - needed:
        return why, ""
    return why, (
        f"If you meant to `{'minimize' if inquiry.written.maximize else 'maximize'}`, the objective is right for it."
        " If not, an optimum over a compact convex set lies at an extreme point, and `--starts` looks for several."
    )


def _of_composition(culprit: Culprit, inquiry: Inquiry, inner: str, needed: int) -> tuple[str, str]:
    assert culprit.inner is not None
    node, curvature = culprit.path[-1].node, WORDS.get(inquiry.curvature(culprit.inner), "not linear")
    if is_linear_in_children(node):
        return f"gives weights of both signs to {inner}, which is {curvature}, so it bends both ways", ""
    if culprit.turns:
        rule = "The outer function may both fall and rise over its values, so only a linear argument is safe"
    else:
        wanted, other = (WORDS[needed], WORDS[AFFINE - needed]) if needed in WORDS else ("convex", "concave")
        rule = f"To be provably {wanted}, a rising function needs a {wanted} argument, and a falling one a {other} one"
    return f"is a function of {inner}, which is {curvature}. {rule}", ""


def _of_atom(culprit: Culprit, inquiry: Inquiry, seen: int) -> tuple[str, str]:
    """`seen` is the curvature that is needed of the quoted expression, which may be the atom's negative."""
    node, needed = culprit.path[-1]
    op, down = node.op, needed == CONVEX
    if type(op) in COUNTS:
        counted, convex, own = COUNTS[type(op)]
        advice = f"`{convex}` in place of `{own}` is its convex relaxation, and `--relax` makes that change."
        advice += " The model is then convex." * (down and inquiry.relaxation_is_convex())
        return f"counts {counted}, so it jumps, and is flat between the jumps", advice * down
    if isinstance(op, Inlier):
        advice = "Minimising `sum(huber(r, t))` or `norm1(r)` resists outliers too, and is convex for a linear r."
        return "is a count, so it jumps, and is flat between the jumps", advice * (needed == CONCAVE)
    if isinstance(op, Loss) and not op.curvature:
        advice = f"`huber` in place of `{op.name}` is robust too, and convex for a linear residual."
        return "levels off for large residuals, and a convex function never does", advice * down
    if isinstance(op, Bilinear):
        why = "multiplies two factors that both vary, and in general that makes a saddle, as x * y does"
        if node.degree > 2:
            why = "multiplies two factors that both vary, and no rule tells the curvature of such a product"
        return why, _for_product(culprit, inquiry)
    if type(op) is Nearest:
        advice = "Alternate between choosing the nearest and moving it, as k-means does, from several `--starts`."
        return "is the least of several convex functions, and so has a ridge where two of them cross", advice * down
    if op is DIVIDE:
        return "divides by something that varies", _for_quotient(culprit, inquiry)
    if isinstance(op, Power) and not op.curvature_of(node, inquiry.analysis):
        mends = node.children[0].degree == 1 and down
        advice = "If its base is never negative, say so with a bound such as `var x >= 0`: there it is convex."
        return "is not convex or concave across zero, and its base may have either sign", advice * mends
    if seen in WORDS and op.curvature_of(node, inquiry.analysis) == AFFINE - needed:
        return f"applies a {WORDS[AFFINE - seen]} function, where the model needs a {WORDS[seen]} one", ""
    return "is not provably convex or concave", ""


def _for_product(culprit: Culprit, inquiry: Inquiry) -> str:
    node, needed = culprit.path[-1]
    a, b = node.children
    if node.op is MULTIPLY and needed == CONVEX and all(_is_exponential(factor) for factor in (a, b)):
        return "Write exp(a) * exp(b) as `exp(a + b)`, which is convex."
    if a.degree > 1 or b.degree > 1:
        return ""
    if node.op is MULTIPLY and all(inquiry.analysis.sign(factor) & NONNEGATIVE for factor in (a, b)):
        if needed == CONCAVE:
            return (
                "Both factors are nonnegative, so take logarithms: to maximise a * b alone is to maximise the concave"
                " `log(a) + log(b)`, and a * b >= c is `log(a) + log(b) >= log(c)`."
            )
        if needed == CONVEX:
            return (
                "If the factors are positive, make their logarithms u and v the variables: the product is then the"
                " convex `exp(u + v)`. That helps if the rest of the model stays convex, as a geometric program does."
            )
    if not set(unknowns_in(a)) & set(unknowns_in(b)):
        return (
            "With either factor fixed it is linear in the other, so alternation applies: make one a `param`, solve"
            " for the other, and swap. That need not find the global optimum."
        )
    return ""


def _is_exponential(node: Node) -> bool:
    factor = scaled(node)[1]
    return type(factor.op) is Exp and factor.children[0].degree == 1


def _for_quotient(culprit: Culprit, inquiry: Inquiry) -> str:
    node, needed = culprit.path[-1]
    above, below = node.children
    if below.degree > 1 or above.degree > 1 or needed == AFFINE:
        return ""
    if not above.degree:
        mends = needed == CONVEX and inquiry.analysis.sign(above) & NONNEGATIVE
        return "If the divisor is positive, say so with a bound such as `var p >= 0`: then `c / p` is convex." * mends
    return "If b is positive, a limit on a ratio is linear when multiplied out: a / b <= c is `a <= c * b`." * (
        culprit.id != OBJECTIVE
    )


def _respelling(culprit: Culprit, inquiry: Inquiry) -> str:
    id, (node, needed) = culprit.id, culprit.path[-1]
    op, first = node.op, node.children[0]
    if needed == CONVEX and isinstance(op, Power) and 0 < op.exponent < 1 and first.op is ABS:
        return "Of the powers of `abs(x)`, the least that is convex is the first: `norm1(x)` favours sparsity too."
    if needed == CONVEX and type(op) is Log:
        terms = [n for n in walk([first], enter=is_linear_in_children) if n.degree and not is_linear_in_children(n)]
        if terms and all(type(term.op) is Exp for term in terms):
            return "With positive weights, write log(sum(w * exp(z))) as `logsumexp(z + log(w))`, which is convex."
    if type(op) is Sigmoid and first.degree == 1:
        return "To classify with labels y = ±1, minimise the logistic loss `sum(softplus(-y * z))`, which is convex."
    if inquiry.structure.is_fit and id == OBJECTIVE:
        return "For a fit that is not linear, give a good `start`, or compare several with `--starts`."
    return ""
