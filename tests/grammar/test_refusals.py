"""A faulty text is refused at the right place, in words that name the mend."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plainopt.grammar import ModelError, parse, parse_expression


def refusal(text, read=parse):
    with pytest.raises(ModelError) as caught:
        read(text)
    return caught.value


# The error must begin at the character after `¦`.
@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("minimize ¦1/2x", "`(1/2) * x` or `1/(2x)`"),
        ("x <= 1\n¦-y\n <= 2", "comparison is on line 3"),
        ("0 <= x <= 1\n¦- y\n + z\n >= 2", "comparison is on line 4"),
        ("x <= 1\n¦-A\n @ y <= 2", "a name or `;`"),
        ("x <= 1\n¦-y\n - z <= 2", "a name or `;`"),
        ("x <= 1\n¦- y\n - z <= 2", "a name or `;`"),
        ("x <= 1\n - w\n¦-y\n-z <= 2", "a name or `;`"),
        ("var x >= 0\n¦-y\n <= 2", "a name or `;`"),
        ("x[i] <= 1 for i in 1..n\n¦-y\n - z <= 2", "a name or `;`"),
        ("minimize ¦a^2x", "`(a^2) * x` or `a^(2x)`"),
        ("minimize 3 + ¦1/-2(x + y)", "ambiguous"),
        ("param c = [¦1 -2]", "`1, -2` for two, or `1 - 2` for one"),
        ("var x start [¦a +b]", "one item or two"),
        ("param A = [[1] ¦[0]]", "comma"),
        ("x <= 1\n¦+ y <= 2", "leave out the `+`"),
        ("¦x < 1", "Write `<=`"),
        ("0 <= ¦x > 1", "Write `>=`"),
        ("¦x != 1", "binary variable"),
        ("¦x in {0, 1}", "`binary`"),
        ("¦x <= 1 or x >= 2", "its own line"),
        ("¦0 <= x, y <= 1", "ambiguous"),
        ("A: ¦x + y", "no relation"),
        ("x <= 1 ¦if n > 2", "follows a `for`"),
        ("x <= 1 for i¦, j in I", "`for (i, j) in Pairs`"),
        ("var x >= 0 ¦>= 1", "twice"),
        ("var x integer ¦integer", "twice"),
        ("var x ¦> 0", "Write `>=`"),
        ("var x ¦= 0", "`start value`"),
        ("var x >= 0¦, y >= 1", "own `var`"),
        ("var x ¦intger", "`integer`?"),
        ("var x >= 0 ¦strat 1", "`start`?"),
        ("var ¦in", "reserved"),
        ("param a¦, b", "one name"),
        ("show x ¦+ y", "Expected `=`"),
        ("minimize x ¦<= 1", "constraints on their own lines"),
        ("minimize f(a=1, ¦a=2)", "twice"),
        ("minimize f(a=1, ¦b)", "before `a=`"),
        ("minimize sum¦(x\nsubject to x >= f(1)", "never closed"),
        ("minimize sum(x¦[i)", "Add its `]`"),
        ("minimize x¦)", "closes nothing"),
        ('param a = read(¦"a.csv)\nvar x', "never closed"),
        ("minimize x ¦y", "`x * y`"),
        ("minimize (a)¦(b)", "`*`"),
        ("minimize 2 ¦3", "`2 * 3`"),
        ("minimize x'¦y", "`@`"),
        ("minimize ¦2[1, 2]", "`2 * [1, 2]`"),
        ("param c = [1 ¦2]", "comma"),
        ("param A = [1, 2¦; 3, 4]", "row by row"),
        ("param c = [¦,]", "Expected an expression"),
        ("minimize sum(x for i in I if i ¦= 1)", "`==`"),
        ("minimize x[1:2:3¦:4]", "two colons"),
        ("minimize ¦|x|", "`abs(x)`"),
        ("x ¦=< 1", "`<=`"),
        ("var x¦₁", "`x1`"),
        ("minimize x ¦+", "Expected an expression after `+`"),
        ("minimize x ¦+\nvar y", "Finish the line"),
        ("¦minimze x", "`minimize`?"),
        ("¦Minimize (x - 1)^2", "`minimize`?"),
        ("¦max 3x + y", "`maximize`?"),
        ("¦min z = x", "`minimize`?"),
        ("¦parm mu = 1", "`param`?"),
        ("¦subjet to", "`subject to`?"),
        ("¦s.t x <= 1", "`subject to`?"),
        ("¦st x <= 1", "`subject to`?"),
        ("x <= obs¦.2020", '`obs["2020"]`'),
        ("set S = {1: 2, 3¦}", "`:`"),
        ("cost ¦x <= 1", "`cost * x`"),
        ("var x\n¦start 1", "line of its `var`"),
        ("x <= ¦1e999", "`inf`"),
        ("x <= ¦1e-999", "too small"),
        pytest.param("x <= ¦" + "9" * 5000, "too large", id="long integer"),
        pytest.param("1 <= x¦" + "⁹" * 5000, "too large", id="long superscript"),
        ("var x¦\0", "U+0000"),
    ],
)
def test_refusal(marked, words):
    error = refusal(marked.replace("¦", ""))
    assert words in error.message
    assert error.place.start == marked.index("¦")


def test_an_error_shows_the_line_as_written():
    error = refusal("var x\r\nminimize x² y", lambda text: parse(text, "a.opt"))
    assert str(error).splitlines()[:3] == [
        "a.opt:2:13: An operator is missing between `²` and `y`.",
        "  minimize x² y",
        "              ^",
    ]


@pytest.mark.parametrize("text", ["", "1 +", "1; 2", "a = 1", "var x"])
def test_an_expression_stands_alone(text):
    assert refusal(text, parse_expression).place is not None


@pytest.mark.parametrize(
    ("before", "after"),
    [("(", ")"), ("f(a=", ")"), ("-", ""), ("not ", ""), ("x^", ""), ("x * ", ""), ("", "'"), ("", "[0]"), ("", ".a")],
)
def test_nesting_is_limited_by_every_route(before, after):
    parse("let y = " + before * 100 + "x" + after * 100)
    for depth in (101, 3000):
        assert "100 deep" in refusal("let y = " + before * depth + "x" + after * depth).message


WORDS = "var param set let show option minimize subject to s.t. start default integer for in if and or not union"
SIGNS = """x f 甲 e j 0 1 2.5 1e3 ² ⁻¹ ᵀ ' " “ ( ) [ ] { } () [] (x) [1] , : ; . .. + - * / ^ = == <= >= < >> # |"""
PIECES = [*WORDS.split(), *SIGNS.split(), "\n"]


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_any_text_gives_a_tree_or_an_error_in_words(text):
    for read in (parse, parse_expression):
        for variant in (text, text.replace(" ", "")):
            try:
                read(variant)
            except ModelError as error:
                assert 0 <= error.place.start <= error.place.end <= len(variant)
                assert not re.search(r"\$END|RELATION|[LR]PAR|[LR]SQB|JUXTAPOSED", str(error))
