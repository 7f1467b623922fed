"""Expressions as users write them: the rules for shapes, labels and indices, shared by text and Python."""

# Expr's operators are these modules' functions, and they build an Expr; this order is the one that resolves.
from plainopt.dsl.surface import expr as expr
