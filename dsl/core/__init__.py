"""The expression tree, the operations that every other one is written in, and their evaluation."""

# Nodes' operators are these atoms, and the atoms build nodes; this order is the one that resolves.
from plainopt.dsl.core import tree as tree
