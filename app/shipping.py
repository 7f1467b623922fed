"""Models and outcomes as bytes, for other processes."""

from __future__ import annotations

import io
import pickle
import sys
from importlib import import_module
from typing import Any

import cloudpickle

from plainopt.dsl.core.tree import Atom, Node, walk
from plainopt.dsl.surface.expr import Expr
from plainopt.grammar.errors import ModelError


def _constant(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Such nodes as `ONE` and such atoms as `SQUARE` are known by their identity, so they travel by name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.names = {
            id(value): (module, name)
            for module, loaded in list(sys.modules.items())
            if module.startswith("plainopt.dsl.")
            for name, value in vars(loaded).items()
            if isinstance(value, (Node, Atom))
        }

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.names:
            return _constant, self.names[id(value)]
        if isinstance(value, Expr):  # Without its record, which is only for printing and may be very deep.
            return Expr, (value.node, value.axes, value.frame, value.facts, value.kind, value.words, value.place)
        return super().reducer_override(value)


def packed(content: object, roots: list[Node]) -> bytes:
    """The trees under the `roots` go first, leaves upwards, so that a long one needs no deep recursion."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump((walk(roots), content))
    except (pickle.PicklingError, TypeError, RecursionError) as error:
        cause = f"The model or its data cannot be sent to another process ({error})."
        raise ModelError(cause, "Pass arrays, tables or paths as data, or use no workers.") from None
    return file.getvalue()


def unpacked(parcel: bytes) -> Any:
    return pickle.loads(parcel)[1]
