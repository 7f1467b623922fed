"""What a text parses to, written as nested prefix forms."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import pytest

from plainopt.grammar import parse, parse_expression, syntax, tables


def form(node):
    match node:
        case None:
            return "_"
        case syntax.Name():
            return node.name
        case syntax.Number() | syntax.String():
            return repr(node.value)
        case syntax.Sum():
            return f"(+ {' '.join(map(form, node.terms))})"
        case syntax.Comparison():
            links = (f"{operator} {form(right)}" for operator, right in zip(node.operators, node.operands[1:]))
            return f"({form(node.operands[0])} {' '.join(links)})"
        case syntax.Declared(sizes=None):
            return node.name.name
        case syntax.Syntax():
            head = [] if isinstance(node, syntax.Binary | syntax.Unary) else [type(node).__name__]
            parts = [form(getattr(node, field.name)) for field in fields(node) if field.name not in ("place", "line")]
            return f"({' '.join(head + parts)})"
        case list():
            return f"[{' '.join(map(form, node))}]"
        case dict():
            return "{" + " ".join(f"{key}={form(value)}" for key, value in node.items()) + "}"
    return str(node)


def forms(text):
    return [form(statement) for statement in parse(text)]


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a - b + c * d", "(+ a (- b) (* c d))"),
        ("(a + b) + c", "(+ (+ a b) c)"),
        ("a / b * c % d @ e", "(@ (% (* (/ a b) c) d) e)"),
        ("-x^2", "(- (^ x 2))"),
        ("a^b**c", "(^ a (^ b c))"),
        ("x^-1", "(^ x (- 1))"),
        ("+x - +y", "(+ x (- y))"),
        ("a × b", "(· a b)"),
        ("40x", "(* 40 x)"),
        ("-2x^2", "(- (* 2 (^ x 2)))"),
        ("0.5 norm2(r)^2", "(* 0.5 (^ (Call norm2 [r] {}) 2))"),
        ("2(x + y)", "(* 2 (+ x y))"),
        ("A @ 2x", "(@ A (* 2 x))"),
        ("2x / 3", "(/ (* 2 x) 3)"),
        ("1 / (2sigma^2)", "(/ 1 (* 2 (^ sigma 2)))"),
        ("1 / -(2x)", "(/ 1 (- (* 2 x)))"),
        ("2jobs + 2j + 2eps", "(+ (* 2 jobs) 2j (* 2 eps))"),
        ("[.5, 1e-3, 2., 007, 1_000]", "(Display [ [0.5 0.001 2.0 7 1000])"),
        ("0.5 x' @ Q @ x", "(@ (@ (* 0.5 (Transposed x True)) Q) x)"),
        ("Aᵀ @ A.T", "(@ (Transposed A False) (Attribute A T))"),
        ("f(A', 'a', B')", "(Call f [(Transposed A True) 'a' (Transposed B True)] {})"),
        (r'"C:\new # ２，“x”"', repr(r"C:\new # ２，“x”")),
        ("1..24", "(.. 1 24)"),
        ("1..n-1 union S", "(union (.. 1 (+ n (- 1))) S)"),
        ("not a < b <= c and i not in S or d", "(or (and (not (a < b <= c)) (i not in S)) d)"),
        ("obs.in + s.t + s.t.T", "(+ (Attribute obs in) (Attribute s t) (Attribute (Attribute s t) T))"),
        ("x[1:, :, ::2, a:b:c, -1]", "(Index x [(Slice 1 _ _) (Slice _ _ _) (Slice _ _ 2) (Slice a b c) (- 1)])"),
        ("x[t -1]", "(Index x [(+ t (- 1))])"),
        ("[1 - 2, 1-2, (1 -2)]", "(Display [ [(+ 1 (- 2)) (+ 1 (- 2)) (+ 1 (- 2))])"),
        (
            "[[], {}, (a,), (a, b), [a,]]",
            "(Display [ [(Display [ []) (Display { []) (Display ( [a]) (Display ( [a b]) (Display [ [a])])",
        ),
        ('{"甲": 40, (1, 2): 45,}', "(Mapping ['甲' (Display ( [1 2])] [40 45])"),
        ("f() + g(a, lambda=1,)", "(+ (Call f [] {}) (Call g [a] {lambda=1}))"),
        ("sum(x for i in I, axis=0)", "(Call sum [(Comprehension x [(Binding [i] I _)])] {axis=0})"),
        (
            "{i for i in I if a, (j, k) in R for l in 1..i if j != l}",
            "(Display { [(Comprehension i [(Binding [i] I a) (Binding [j k] R _) (Binding [l] (.. 1 i) (j != l))])])",
        ),
        ("x̂ + μ_1", "(+ x̂ μ_1)"),
    ],
)
def test_expression(text, tree):
    assert form(parse_expression(text)) == tree


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("param A[m, 2K]", "(Param (Declared A [m (* 2 K)]) _ _)"),
        ("param lambda = 0.1", "(Param lambda 0.1 _)"),
        ("param c[P] = 2 default 0", "(Param (Declared c [P]) 2 0)"),
        ("param default = default default 'a'", "(Param default default 'a')"),
        ("set T = 1..24", "(Set T (.. 1 24))"),
        ("var x[n], y integer <= 3 start -1 >= 0 psd", "(Var [(Declared x [n]) y] 0 3 (- 1) [integer psd])"),
        (
            "var start[J], binary >= start start t.start",
            "(Var [(Declared start [J]) binary] start _ (Attribute t start) [])",
        ),
        ("var x start [1, 2]", "(Var [x] _ _ (Display [ [1 2]) [])"),
        ("var var", "(Var [var] _ _ _ [])"),
        ("let r = b", "(Let r _ _ b)"),
        ("let d[i in I, j in J if i] = b", "(Let d [(Binding [i] I _) (Binding [j] J i)] _ b)"),
        ("let f(t, w) = t", "(Let f _ [t w] t)"),
        ("minimise -x", "(Objective False _ (- x))"),
        ("minimize(x - 1)^2", "(Objective False _ (^ (+ x (- 1)) 2))"),
        ("minimize [1, 2] @ x", "(Objective False _ (@ (Display [ [1 2]) x))"),
        ("maximize 利润: 40甲", "(Objective True 利润 (* 40 甲))"),
        ("show ok = x >= 1", "(Show ok (x >= 1))"),
        ("option tolerance = 1e-9", "(Option tolerance 1e-09)"),
        ("0 <= x <= 1", "(Constraint _ [(0 <= x <= 1)] [])"),
        ("x, y >= 0", "(Constraint _ [(x >= 0) (y >= 0)] [])"),
        ("cone: X >> 0", "(Constraint cone [(X >> 0)] [])"),
        ("f(a=1) = 2 for i in I if i > 1", "(Constraint _ [((Call f [] {a=1}) == 2)] [(Binding [i] I (i > 1))])"),
        ("set[i] <= show", "(Constraint _ [((Index set [i]) <= show)] [])"),
        ("option: var - subject = 1", "(Constraint option [((+ var (- subject)) == 1)] [])"),
        ("max: x <= 1", "(Constraint max [(x <= 1)] [])"),
    ],
)
def test_statement(text, tree):
    assert forms(text) == [tree]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("x² + 10⁶ − 10⁻³ ≤ y ≥ 2z¹⁰", "x^2 + 10^6 - 10^-3 <= y >= 2z^10"),
        (
            "甲：（２ｘ＋１．５）　＜＝ｃ【“乙，”】；a，b ＞＝ c[‘丙’]　＃注",
            '甲: (2x + 1.5) <= c["乙，"]; a, b >= c["丙"]',
        ),
        ("\ufeffvar x\r\nvar y\rvar z", "var x; var y; var z"),
        ("# nothing\n\n;;", ""),
        ("subject to\n  a <= 1\n  var y\ns.t. b <= 1", "a <= 1; var y; b <= 1"),
        ("minimize x s.t. -x <= 1", "minimize x; -x <= 1"),
        ("minimize 2 subject to: x <= 1", "minimize 2; x <= 1"),
        ("minimize\n  f(a,\n b) + # why\n\n c", "minimize f(a, b) + c"),
        ("var x,\n y\n >= 0", "var x, y >= 0"),
        ("minimize a\n - b\n\n + c\n * d", "minimize a - b + c * d"),
        ("A:\n x <= 1\n for i in I\n if i > 1\n and i < 5", "A: x <= 1 for i in I if i > 1 and i < 5"),
        ("x <= 1\n-y <= 2", "x <= 1; -y <= 2"),
        ("minimize x\n-y +\n z <= 2", "minimize x; -y + z <= 2"),
        ("A: x\n - y <= 2\nB: x\n + y <= 2", "A: x - y <= 2; B: x + y <= 2"),
        ("x <= 1\n - y[g == 2] for i in I if i >= 2", "x <= 1 - y[g == 2] for i in I if i >= 2"),
        ("x <= 1\n - y\n + w\n-z <= 2", "x <= 1 - y + w; -z <= 2"),
        ("x <= 1\n -y\nz <= 2", "x <= 1 - y; z <= 2"),
        ("x <= 1\n;-y\n <= 2\nB: -z\n - w\n <= 3", "x <= 1; -y <= 2; B: -z - w <= 3"),
        ("0 <= x -\n y\n + z\n <= 2", "0 <= x - y + z <= 2"),
        ("minimize x\n -y\nsubject to\n - z <= 2", "minimize x - y; -z <= 2"),
        ("x <= 1\n -y\n for i in I if i > 1\n and i < 5\n-z <= 2", "x <= 1 - y for i in I if i > 1 and i < 5; -z <= 2"),
        ("subject to\n + x <= 1", "x <= 1"),
        ("let y = A'\nx <= 2\n(y) <= 3", "let y = A'; x <= 2; y <= 3"),
    ],
)
def test_spellings_of_one_model(text, plain):
    assert forms(text) == forms(plain)


@pytest.mark.parametrize(
    ("text", "tails"),
    [("5", ()), ("5E1", ("E1",)), ("2j", ("j",)), ("2e-3", ("e",)), ("2e3j", ("e3j", "j")), ("2e3x", ("e3x",))],
)
def test_tails_are_the_names_that_a_number_may_end_with(text, tails):
    tree = parse_expression(text)
    assert getattr(tree, "left", tree).tails == tails


def test_places_quote_the_users_characters_with_their_brackets():
    _, constraint = parse("\ufeffvar x >= 0 integer\r\n\r\n  甲：（x² − 1）≤ 2y for i in I # note", "a.opt")
    left, right = constraint.relations[0].operands
    assert constraint.place.text == "甲：（x² − 1）≤ 2y for i in I"
    assert [node.place.text for node in (left, *left.terms, right)] == ["（x² − 1）", "x²", "− 1", "2y"]
    assert (left.place.file, left.place.line, left.place.column) == ("a.opt", 3, 5)


@pytest.mark.parametrize(
    "text", ["var x[n] >= 0 integer", "param c[P] = 1 default 0", "param n", "let f(t) = (t)", "set S = {1,}"]
)
def test_a_statements_place_is_all_of_it(text):
    assert parse(f" {text} ;")[0].place.text == text


def test_a_constraint_knows_the_line_where_it_begins():
    statements = parse("a <= 1; b <= [1,\n2]\n\nsubject to\n  c\n <= 1\nd <= 1")
    assert [statement.line for statement in statements] == [1, 1, 5, 7]


def test_a_long_sum_stays_flat():
    assert len(parse_expression(" - ".join(["x"] * 20_000)).terms) == 20_000


def test_threads_share_the_parser():
    texts = [f"c{k}: " + " + ".join([f"{k}x"] * 300) + " <= 1" for k in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(forms, texts)) == [forms(text) for text in texts]


def test_the_stored_tables_are_those_of_the_grammar():
    assert json.loads(tables.STORED.read_bytes()) == tables.made(), "call `tables.store()`"
