"""A job read as pieces: the methods that can take it, and whether they are the fastest way."""

from __future__ import annotations

from functools import cached_property

from plainopt.backends.numerics.functions import LARGEST_DENSE
from plainopt.backends.numerics.job import Job
from plainopt.backends.proximal import FEWEST_SMOOTH
from plainopt.backends.proximal.affine import is_operator
from plainopt.backends.proximal.composite import Composite
from plainopt.backends.proximal.descent import losses_of
from plainopt.backends.proximal.interior import WIDE, is_piecewise, order_by_rows
from plainopt.backends.proximal.lowrank import Nuclear
from plainopt.backends.proximal.maps import Blocks, Choice, Function, Map
from plainopt.backends.proximal.penalty import Penalty
from plainopt.backends.proximal.pieces import Kinked, Semidefinite, Square
from plainopt.backends.proximal.recognise import Unfit
from plainopt.dsl.core.products import PRODUCT
from plainopt.dsl.core.tree import varies, walk
from plainopt.dsl.model.problem import OBJECTIVE, Reason
from plainopt.dsl.structure.classify import Structure

MOST_PIECES = 20  # Each costs a few calls in each iteration.
LARGE_SMOOTH, LARGE_LINEAR = 200_000, 20_000  # Entries of data from which newton and HiGHS are slower.
MANY_SMOOTH = 500  # Unknowns.
THIN = 24  # Columns of a variable, or rows of dense data.
LARGE_CONE = 10  # The order up to which an interior point is fast enough.
NEEDS = {
    "working_set": "is no smooth loss plus penalties on the unknowns themselves",
    "mehrotra": f"is not made of squares and linear pieces in at most {LARGEST_DENSE:,} unknowns or dense rows",
}


class Reading:
    """The model as pieces, and the methods that can take it, the best first."""

    def __init__(self, job: Job) -> None:
        self.model = model = Composite(job)
        self.penalty = Penalty(model)
        self.losses = losses_of(model, self.penalty)
        can = {"working_set": self.losses, "mehrotra": self._fits_interior(), "admm": True}
        self.methods = [name for name, able in can.items() if able and job.options.method in (None, name)]

    def _fits_interior(self) -> bool:
        model, others = self.model, [piece.map for piece in self.model.pieces if not isinstance(piece.map, Choice)]
        if not all(map(is_piecewise, model.pieces)):
            return False
        if not all(isinstance(own, Blocks) or own.height * model.n <= 1e5 for own in others):
            return False
        if model.n > LARGEST_DENSE and self.dense_entries:
            return order_by_rows(model) < min(LARGEST_DENSE, WIDE * model.n)
        equations = sum(p.map.height for p in model.pieces if isinstance(p, Kinked) and p.is_equation)
        return equations <= LARGEST_DENSE and (model.n <= LARGEST_DENSE or self.defeats_simplex)

    @cached_property
    def defeats_simplex(self) -> bool:
        """Whether it is a linear program on sparse data without structure, whose factors are dense."""
        data = [p.map for p in self.model.pieces if isinstance(p.map, Blocks)]
        if self.model.job.structure.kind != "lp" or sum(own.stored for own in data) < LARGE_LINEAR:
            return False
        from plainopt.backends.numerics.sparse import FULL_ORDERS, is_as_good_as_full

        patterns = (abs(own.sparse()) for own in data)
        return self.model.n in FULL_ORDERS and is_as_good_as_full(sum(own.T @ own for own in patterns))

    @cached_property
    def dense_entries(self) -> int:
        return sum(p.map.stored for p in self.model.pieces if isinstance(p.map, Blocks) and p.map.is_dense)

    @property
    def has_operator(self) -> bool:
        return any(isinstance(p.map, Function) and p.map.height >= LARGE_LINEAR for p in self.model.pieces)

    def suits(self, structure: Structure) -> bool:
        pieces, n, first = self.model.pieces, self.model.n, self.methods[0]
        if structure.kind == "lp" and first == "mehrotra":
            return self.dense_entries >= LARGE_LINEAR or self.has_operator or self.defeats_simplex
        if structure.kind == "lp":
            return self.dense_entries >= 10 * LARGE_LINEAR or self.has_operator
        if not (structure.constrained or structure.kinks or structure.semidefinite):
            # A plain linear fit needs its Gram matrix for the error bars, and has its answer then.
            plain = (
                all(isinstance(p, Square) and not isinstance(p.map, Choice) for p in pieces) and not self.penalty.boxed
            )
            stored = sum(p.map.stored for p in pieces if isinstance(p.map, Blocks))
            fills_in = not structure.is_fit and n > MANY_SMOOTH and stored >= 8 * n  # As sparse data's Hessian does.
            return first == "working_set" and n >= FEWEST_SMOOTH and (stored >= LARGE_SMOOTH or fills_in) and not plain
        if first == "working_set":
            return True
        if first == "mehrotra":
            return self.dense_entries > 0 or bool(structure.kinks)
        cones = [piece.argument.shape[-1] for piece in pieces if isinstance(piece, Semidefinite)]
        is_large = not self.is_thin and (n > LARGEST_DENSE or self.dense_entries >= LARGE_SMOOTH)
        is_large |= max(cones, default=0) > LARGE_CONE
        return len(self.penalty.rest) <= MOST_PIECES and (bool(structure.kinks) or is_large)

    @cached_property
    def is_thin(self) -> bool:
        """Whether it is a series in time or the like, whose sparse factors have a few entries for each unknown."""
        model = self.model

        def is_light(own: Map) -> bool:
            if isinstance(own, Function):
                steps = [node for node in walk([own.node], enter=varies) if node.degree]
                return all(n.children[0].shape[-1] <= THIN if n.op is PRODUCT else not is_operator(n) for n in steps)
            return not isinstance(own, Blocks) or own.height <= THIN or own.stored <= 4 * own.height

        is_narrow = all(x.size <= THIN * max(x.shape, default=1) for x in model.layout.variables)
        return is_narrow and all(not isinstance(p, (Nuclear, Semidefinite)) and is_light(p.map) for p in model.pieces)


def refusal(job: Job) -> Reason | None:
    try:
        reading = job.shared(Reading)
    except Unfit as unfit:
        return unfit.reason
    method = job.options.method
    return Reason(OBJECTIVE, f"{NEEDS[method]}, which {method} needs") if method and not reading.methods else None
