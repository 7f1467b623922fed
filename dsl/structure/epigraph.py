"""The rewrite that gives a nonlinear atom an unknown of its own, to bound it from the side that the model pushes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from plainopt.dsl.calculus.derivatives import reverse
from plainopt.dsl.core.linear import reshape
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.core.tree import Node, constant, unknown, walk
from plainopt.dsl.core.values import Values
from plainopt.dsl.structure.form import Condition, Cone, Form


class Epigraph:
    """`form` has `bound[atom]` in place of each chosen atom; `atoms` maps it to the atom on the new unknowns.

    An atom that is linear in pieces gets its conditions here, after the model's own. For any other, the caller must
    hold the new unknown above the atom, or below it if the atom is concave.
    """

    def __init__(self, form: Form, chosen: Mapping[Node, int], *, pieces: bool) -> None:
        """`chosen` gives the id of the statement that each atom comes from."""
        self.original = form
        self.bound = {node: unknown(node.shape) for node in chosen}
        self.atoms: dict[Node, Node] = {}
        new: dict[Node, Node] = {}
        roots = [form.objective, *(condition.argument for condition in form.conditions)]
        for node in walk(roots, enter=lambda node: node.degree > 1) if chosen else ():
            children = [new.get(child, child) for child in node.children]
            rebuilt = node if children == list(node.children) else node.op(*children)
            if node in chosen:
                self.atoms[node], new[node] = rebuilt, self.bound[node]
            else:
                new[node] = rebuilt
        conditions = [c._replace(argument=new.get(c.argument, c.argument)) for c in form.conditions]
        self._pieces: dict[Node, range] = {}
        for node, atom in self.atoms.items() if pieces else ():
            (argument,), t = atom.children, self.bound[node]
            t = reshape(t, t.shape + (1,) * (argument.ndim - t.ndim))
            own = [Condition(chosen[node], piece - t, Cone.NONPOSITIVE, 0) for piece in atom.op.pieces(argument) or ()]
            self._pieces[node] = range(len(conditions), len(conditions) + len(own))
            conditions += own
        self.form = Form(
            form.coordinates, new.get(form.objective, form.objective), conditions, list(self.bound.values())
        )

    def forward(self, x: Array, values: Values) -> Array:
        """A start, with each new unknown at its atom's value."""
        at = self.original.layout.at(values, x)
        return np.concatenate([x, *(at(node).ravel() for node in self.bound)])

    def slopes(self, multipliers: Mapping[int, Array], values: Values) -> dict[Node, Array]:
        """The way back: for each atom, the subgradient that the multipliers of its pieces make."""
        found = {}
        for node, pieces in self._pieces.items():
            z = unknown(node.children[0].shape)
            seeds = zip(node.op.pieces(z) or (), pieces)
            (slope,) = reverse({piece: constant(multipliers[k]) for piece, k in seeds if piece.degree}, [z])
            assert slope
            found[node] = values(slope)
        return found
