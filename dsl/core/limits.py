"""The limits on a model's sizes. Each is asked before the memory is taken."""

from __future__ import annotations

from plainopt.grammar.errors import ModelError

MOST_ENTRIES = 10**8
MOST_TUPLES = 2 * 10**7
MOST_AXES = 30  # NumPy broadcasts 32, and a product in a comprehension adds some.
MOST_CALLS = 10**5  # Of the model's own functions, by one of them.


class TooLarge(ModelError):
    """An array past the limit. A stage that knows no places leaves it to be placed by its `entries`."""

    entries: float = 0


def require_room(entries: float, what: str = "This array") -> None:
    if entries > MOST_ENTRIES:
        error = TooLarge(
            f"{what} would hold {_count(entries)} numbers, and the limit for a dense array is {MOST_ENTRIES:.0e}.",
            "Check its sizes, or supply the data as a sparse matrix.",
        )
        error.entries = entries
        raise error


def require_tuples(count: float) -> None:
    if count > MOST_TUPLES:
        raise ModelError(
            f"This would hold {_count(count)} members, and the limit for a set or comprehension is {MOST_TUPLES:.0e}.",
            "Check its sizes, or run over a set of just the pairs that are needed.",
        )


def too_many_axes(count: int) -> ModelError:
    return ModelError(f"This array would have {count} axes, and the limit is {MOST_AXES}.", "Join some with `reshape`.")


def _count(count: float) -> str:
    """With all its digits where rounding could make it look like the limit."""
    return f"{count:,.0f}" if count < 1e9 else f"{count:.3g}" if count < 1e308 else "more than 1e+308"
