"""Derivatives as expressions, and the sizes against which a computed value is judged."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import reduce
from operator import mul

from plainopt.dsl.atoms.elementwise import GeneralPower
from plainopt.dsl.atoms.piecewise import ABS
from plainopt.dsl.core.arithmetic import (
    DIVIDE,
    MULTIPLY,
    NOTHING,
    ONE,
    RATIO,
    WHERE,
    Add,
    Bilinear,
    Elementwise,
    Part,
    Power,
    add,
    real,
)
from plainopt.dsl.core.linear import Linear, Monotone, broadcast, concatenate, flatten, total
from plainopt.dsl.core.tree import Node, varies, walk

Cut = Callable[[Node, Node], Node | None]


def reverse(
    seeds: Mapping[Node, Node], targets: Sequence[Node], *, rowwise: bool = False, cut: Cut | None = None
) -> list[Node | None]:
    """The derivative of Σ Re⟨seed, node⟩ by each target, or None where it is zero.

    `rowwise` keeps the rows of an elementwise tree apart, so the results are partial derivatives, row by row.
    `cut` may give the cotangent of a node's first child, from the node and its own cotangent, in place of the rule.
    """
    ends = set(targets)
    order = walk(seeds, enter=lambda node: node.degree and node not in ends)
    reaches = set(ends)
    for node in order:
        if not reaches.isdisjoint(node.children):
            reaches.add(node)
    received = {node: [seed] for node, seed in seeds.items()}
    for node in reversed(order):
        if node in ends or node not in received or node not in reaches:
            continue
        cotangent, op = add(received.pop(node)), node.op
        given = cut(node, cotangent) if cut else None
        for k, child in enumerate(node.children):
            if child in reaches:
                if rowwise and isinstance(op, Elementwise):
                    part = op.pulled(node, k, cotangent)
                else:
                    part = given if given is not None and k == 0 else op.reverse(node, k, cotangent)
                if part is not None:
                    received.setdefault(child, []).append(part if child.complex else real(part))
    return [add(received[target]) if target in received else None for target in targets]


def flat_gradient(seeds: Mapping[Node, Node], variables: Sequence[Node], cut: Cut | None = None) -> Node:
    parts = reverse(seeds, variables, cut=cut)
    return concatenate([flatten(broadcast(part or NOTHING, node.shape)) for part, node in zip(parts, variables)])


def gradient(objective: Node, variables: Sequence[Node]) -> Node:
    return flat_gradient({objective: ONE}, variables)


def factors_under_power(node: Node) -> list[Node]:
    """The arrays of data that multiply the base of a power whose slope or curvature at 0 may be infinite."""
    fraction = type(node.op) is GeneralPower or (isinstance(node.op, Power) and node.op.exponent % 1)
    found, pending = [], [node.children[0]] if fraction and node.children[0].degree else []
    while pending:
        if not (factor := pending.pop()).degree:
            found += [factor] * bool(factor.shape)
        elif factor.op in (MULTIPLY, DIVIDE):
            pending += factor.children[: 2 if factor.op is MULTIPLY else 1]
    return found


def guarded(node: Node) -> Node:
    """A rewriting rule. Where t is 0, `sqrt(a * t)` has no slope by a, but the chain rule would make it ∞ · 0."""
    if not (factors := factors_under_power(node)):
        return node
    (base, *exponent), product = node.children, reduce(mul, factors)
    moves = RATIO(ABS(product), ABS(product))
    return WHERE(moves, node.op(WHERE(moves, base, ONE), *exponent), node.op(NOTHING, *exponent))


def magnitude(root: Node, whole: Container[Node] = (), *, deep: bool = False, sizes: Mapping[Node, Node] = {}) -> Node:
    """The sum of the sizes of the terms that add up to `root`, the nodes in `whole` being one term each.

    A nonlinear function is one term too, unless `deep`: then it passes on its arguments' magnitudes through its slope,
    and the result times the machine's precision bounds the rounding error. `sizes` stand for variables' own.
    """

    def opened(node: Node) -> bool:
        additive = isinstance(node.op, (Add, Bilinear, Monotone, Part))
        return bool(node.degree) and node not in whole and (deep or additive or node.op is DIVIDE)

    size: dict[Node, Node] = {}
    for node in walk([root], enter=opened):
        op, own = node.op, sizes.get(node) or ABS(node)
        if not node.children or not opened(node):
            size[node] = own
            continue
        children = [size[child] for child in node.children]
        if isinstance(op, Add):
            own = add(children)
        elif isinstance(op, Part):
            own = children[0]
        elif isinstance(op, Bilinear) and deep and all(map(varies, node.children)):
            own = op(children[0], ABS(node.children[1])) + op(ABS(node.children[0]), children[1])
        elif isinstance(op, (Bilinear, Monotone)):
            own = op(*children)
        elif op is DIVIDE and not (deep and node.children[1].degree):
            own = children[0] / ABS(node.children[1])
        elif isinstance(op, Elementwise):
            slopes = [(op.partial(node, k), children[k]) for k, child in enumerate(node.children) if child.degree]
            own = add([own, *(ABS(slope) * child for slope, child in slopes if slope is not None)])
        elif isinstance(op, Linear) or op.kink:  # No entry of these is larger than a modest multiple of the mean.
            own = own + total(children[0]) / max(node.size, children[0].size ** 0.5, 1)
        size[node] = own
    return size[root]
