"""What one point of a sweep hands to later ones: all that it has computed from the data that they share."""

from __future__ import annotations

from typing import Any

from plainopt.dsl.core.tree import Node, Slot, walk
from plainopt.dsl.core.values import Values
from plainopt.grammar.errors import ModelError


class Heritage:
    """Data are shared if they are the same object, so it holds only while nobody writes to them."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._slots = [(node, node.op.load) for node in values.known if isinstance(node.op, Slot)]
        self._changed: list[Node] | None = None
        self._last: dict[Node, Any] = {}
        self._known: dict[Node, Any] = {}
        self._findings: dict[tuple[object, tuple[Node, ...]], Any] = {}

    def passes_to(self, heir: Values) -> bool:
        """False if the heir had better found a line of its own, as when an outer loop has moved on to another file."""
        known = self._values.known
        try:
            loaded = {node: load(heir.inputs) for node, load in self._slots}
        except (ModelError, LookupError, AttributeError):  # Data of another kind, which need another plan.
            return False
        changed = [node for node, value in loaded.items() if value is not known[node]]
        if changed != self._changed:
            self._changed, stale = changed, set(changed)
            for node in walk([*known, *(root for _, roots in self._values.findings for root in roots)]):
                if not stale.isdisjoint(node.children):
                    stale.add(node)
            self._known = {node: value for node, value in known.items() if node not in stale}
            self._findings = {key: found for key, found in self._values.findings.items() if stale.isdisjoint(key[1])}
        heir.known, heir.findings = self._known | loaded, dict(self._findings)
        last, self._last = self._last, loaded
        return not any(loaded[node] is last.get(node) for node in changed)
