"""The first rows and columns of a linear model, as HiGHS holds it, as syntax."""

from __future__ import annotations

import math
from typing import Any

from scipy import sparse

from plainopt.dsl.notation.building import MOST_SHOWN, NOWHERE, Omitted, constraint, name, negated, number, total
from plainopt.grammar import syntax
from plainopt.grammar.syntax import Syntax


def statements(model: Any) -> list[Syntax]:
    lp = model.lp_
    height, width = lp.num_row_, lp.num_col_
    columns = lp.col_names_ or [f"c{k}" for k in range(width)]

    def term(factor: float, product: Syntax) -> Syntax:
        size = product if abs(factor) == 1 else syntax.Binary(NOWHERE, "*", number(abs(float(factor))), product)
        return negated(size) if factor < 0 else size

    found: list[Syntax] = []
    kinds = [kind.name for kind in lp.integrality_[:MOST_SHOWN]] or ["kContinuous"] * MOST_SHOWN
    for column, kind, low, high in zip(columns, kinds, lp.col_lower_, lp.col_upper_):
        lower, upper = (number(float(bound)) if math.isfinite(bound) else None for bound in (low, high))
        declared = syntax.Declared(NOWHERE, name(column), None)
        found.append(syntax.Var(NOWHERE, [declared], lower, upper, None, [name("integer")] * ("Integer" in kind)))
    terms = [term(cost, name(column)) for cost, column in zip(lp.col_cost_, columns) if cost]
    if (hessian := model.hessian_).dim_:  # One triangle of Q, in ½ xᵀQx.
        half = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), (width, width)).tocoo()
        for i, j, entry in zip(*half.coords, half.data):
            operator, other = ("^", number(2)) if i == j else ("*", name(columns[i]))
            product = syntax.Binary(NOWHERE, operator, name(columns[j]), other)
            terms += [term(entry / 2 if i == j else entry, product)] * bool(entry)
    terms += [number(lp.offset_)] * bool(lp.offset_)
    found.append(syntax.Objective(NOWHERE, lp.sense_.name == "kMaximize", None, total(terms)))
    stored = lp.a_matrix_
    first = sparse.csc_array((stored.value_, stored.index_, stored.start_), (height, width))[:MOST_SHOWN].tocsr()
    titles = lp.row_names_ or [None] * height
    for k, title, low, high in zip(range(MOST_SHOWN), titles, lp.row_lower_, lp.row_upper_):
        own = slice(*first.indptr[k : k + 2])
        row = total([term(entry, name(columns[j])) for j, entry in zip(first.indices[own], first.data[own])])
        if low == high or math.isinf(low) or math.isinf(high):
            operator, limit = ("==", low) if low == high else ("<=", high) if math.isinf(low) else (">=", low)
            found.append(constraint(title, [row, number(float(limit))], [operator]))
        else:
            found.append(constraint(title, [number(float(low)), row, number(float(high))], ["<=", "<="]))
    counts: dict[type[Syntax], int] = {syntax.Var: width, syntax.Constraint: height}
    return found + [Omitted(NOWHERE, kind, count - MOST_SHOWN) for kind, count in counts.items() if count > MOST_SHOWN]
