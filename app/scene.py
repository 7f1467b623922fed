"""What a result needs beyond its values to be reported: the model, a little of its data, and the choice of engine."""

from __future__ import annotations

from typing import NamedTuple

from plainopt.backends.driver import Choice
from plainopt.backends.driver.views.keeping import Kept
from plainopt.plan import Plan


class Scene(NamedTuple):
    plan: Plan
    kept: Kept
    choice: Choice | None
