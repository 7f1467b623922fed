"""What each of this engine's methods is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from plainopt.backends.numerics.job import Candidate, Start


class Method(Protocol):
    """It is made once for a solve, when it has recognised the model, and run from each start."""

    name: str
    suits: bool  # Whether `auto` should prefer it to newton.

    def solve(self, start: Start) -> Iterator[Candidate]: ...
