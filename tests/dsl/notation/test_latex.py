"""Models as mathematics."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from latex2mathml.converter import convert

import plainopt as po
from plainopt.dsl.notation.slide import rows
from tests.dsl.atoms.test_functions import CASES

EXAMPLES = Path(__file__).parents[3] / "examples"


def mathml(latex):
    """The converter passes a command that it does not know on as text."""
    tree = ElementTree.fromstring(convert(latex))
    assert "\\" not in "".join(tree.itertext()), latex
    return tree


def bare(latex):
    return re.sub(r"\\left|\\right|\\displaystyle|\\,|\s", "", latex)


def test_every_example_and_function_converts():
    for path in EXAMPLES.rglob("*.opt"):
        mathml(po.load(path).to_latex())
    for case in CASES:
        mathml(po.parse(f"minimize {case.call}").to_latex())


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("0.5 sum_squares(A @ x - b) + mu * norm1(x)", r"0.5\|Ax-b\|^{2}+\mu\|x\|_{1}"),
        ("b @ x", r"b^{\top}x"),
        ("x' @ A @ x", r"x^{\top}Ax"),
        ("x @ A @ x", r"x^{\top}Ax"),
        ("A @ (b * x)", r"A(b\odotx)"),
        ("(mu + 1) / 2", r"\frac{\mu+1}{2}"),
        ("(-mu)^2 - (mu - 1)", r"(-\mu)^{2}-(\mu-1)"),
        ("exp(mu)^2", r"(e^{\mu})^{2}"),
        ("2 * 3", r"2\cdot3"),
        ("mu * -2", r"\mu(-2)"),
        ("1.5e-8^2", r"(1.5\times10^{-8})^{2}"),
        ("sum(x[i] + 1 for i in I if i > 0)", r"\sum_{i\inI:i>0}(x_{i}+1)"),
        ("sum(x[i] for i in I) * mu", r"(\sum_{i\inI}x_{i})\mu"),
        ("-sum(x) * mu", r"(-\sumx)\mu"),
        ("sum(x)^2", r"(\sumx)^{2}"),
        ("theta_1[2] + half_life", r"\theta_{1,2}+\text{half}\_\text{life}"),
        ("norm2(A, axis=0)", r"\operatorname{norm2}(A,\text{axis}=0)"),
        (str([[0] * 30] * 20), r"[\cdots]_{20\times30}"),
    ],
)
def test_formulas(text, latex):
    model = po.parse(f"param A[n, n]; param b[n]; param mu = 1; var x[n]; minimize {text}")
    assert bare(model.to_latex().split("\n")[1]) == rf"\text{{minimize}}&{latex}\\"


def test_a_name_that_hides_a_function_is_not_typeset_as_it():
    assert r"\sqrt" not in po.parse("let sqrt(t) = t; var x; minimize sqrt(x)").to_latex()


@pytest.mark.parametrize(
    ("attributes", "latex"),
    [
        ("[3] binary", r"x\in\{0,1\}^{3}"),
        ("integer >= 0 <= 5", r"x\in\mathbb{Z},\quad0\lex\le5"),
        ("[3, 3] psd", r"x\in\mathbb{S}^{3},\quadx\succeq0"),
        ("[2, 3] complex", r"x\in\mathbb{C}^{2\times3}"),
        ("[5, 3, 3] rotation", r"x\in\mathrm{SO}(3)^{5}"),
    ],
)
def test_domains(attributes, latex):
    assert latex in bare(po.parse(f"var x {attributes}").to_latex())


@pytest.mark.parametrize("name", [r"}\href{a}{b}", "<img src=x>", "$$ a & b % c", "a_^~#\\", "`x`\n", "&lt;b&gt;", "_"])
def test_names_and_labels_stay_text(name):
    m = po.Model()
    x = m.var(name, m.set(name, [name]), lower=0)
    m.minimize(x[name] ** 2, name=name)
    m.subject_to({name: x[name] >= 1}, name=name)
    latex = m.to_latex()
    assert not set("<>$%#~`") & set(latex)
    assert r"\href" not in latex
    tags = {element.tag.rpartition("}")[2] for element in mathml(latex).iter()}
    assert all(tag.startswith("m") for tag in tags)
    assert "img" not in {element.tag for element in ElementTree.fromstring(m.explain()._repr_html_()).iter()}


def test_long_models_are_summarised():
    m = po.Model()
    x = m.var("x", 3000)
    m.minimize(sum(k * x[k] for k in range(1, 3000)) + np.ones(3000) @ x)
    m.subject_to([x[k] >= k for k in range(1000)])
    for model in (m, po.parse(str(m))):
        assert len(latex := model.to_latex()) < 3000
        assert "975 more constraints" in latex
        assert "3,000 terms" in latex


def test_linear_files(tmp_path):
    (path := tmp_path / "a.lp").write_text(
        "Maximize\n obj: 3 x - y + [ -2 x^2 ] / 2\nSubject To\n cap: x + 2 y <= 4\nBounds\n x <= 3\nGeneral\n y\nEnd\n"
    )
    latex = bare((model := po.load(path)).to_latex())
    assert all(part in latex for part in ("3x-y-x^{2}", r"x+2y\le4&\text{(cap)}", r"0\lex\le3", r"y\in\mathbb{Z}"))
    assert repr(model) == "<plainopt model a.lp: 2 variables, 1 constraint>"


def test_an_unfinished_model_shows_in_a_notebook():
    m = po.Model()
    assert "empty" in m._repr_latex_()
    m.param("A", shape=(2, 2)), m.var("x")
    assert m._repr_latex_().startswith("$$\\begin{array}{lll}\n\\text{find}")


def test_a_plan_keeps_the_model_that_it_solved():
    m = po.Model()
    x = m.var("x", 2, binary=True)
    m.minimize(po.norm0(x) + po.norm0([1, 0]), name="利润")
    m.subject_to(po.sum(x) >= 1, name="A")
    m.solve(relax=True)
    plan = m._plan
    m.subject_to(x <= 7)
    assert [(lead, bare(latex), name) for lead, latex, name in rows(plan.statements())] == [
        ("minimize", r"\|x\|_{1}+\|[1,0]\|_{0}", "利润"),
        ("subject to", r"\sumx\ge1", "A"),
        ("over", r"x\in\mathbb{R}^{2},\quad0\lex\le1", ""),
    ]
