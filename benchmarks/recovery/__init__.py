"""How often each nonconvex model finds its planted answer: `python -m benchmarks.recovery`."""

from benchmarks.recovery import alternation, assignments, consensus, counting, equations, manifolds, phases

FAMILIES = (manifolds, consensus, alternation, assignments, counting, phases, equations)
CASES = {name: case for family in FAMILIES for name, case in family.CASES.items()}
