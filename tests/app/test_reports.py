"""The page, and the pictures that it shares with `result.plot()`."""

import os
import pickle
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from scipy import optimize, stats

import plainopt as po
from plainopt.command import main

EXAMPLES = Path(__file__).parents[2] / "examples"
DECAY = "param t[m]; param y[m]; var a start 1; var k start 0.1; minimize sum_squares(a * exp(-k * t) - y)"
PLAN = """var 桌子, 椅子 >= 0
maximize 利润: 40桌子 + 45椅子
subject to
  木材: 2桌子 + 3椅子 <= 100
  工时: 3桌子 + 3椅子 <= 120
  订单: 椅子 <= 80
"""
HOSTILE = ["<script>alert(1)</script>", "$x^2$ and $", "</svg><img src=x>", "a & b_{}\\\\"]


@pytest.fixture(autouse=True)
def closed_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


class Page(HTMLParser):
    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        result.report(folder / "report.html")
        self.source = (folder / "report.html").read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.texts.append(data)


def drawn(figure, label):
    """The points of the first line, polygon or band whose legend begins so."""
    found = (artist for axes in figure.axes for artist in axes.get_children() if artist.get_label().startswith(label))
    artist = next(artist for artist in found if isinstance(artist.get_label(), str))
    if hasattr(artist, "get_xydata"):
        return artist.get_xydata()
    return artist.get_xy() if hasattr(artist, "get_xy") else artist.get_paths()[0].vertices


def decay(rows=30):
    t = np.linspace(0, 7, rows)
    return {"t": t, "y": 2.5 * np.exp(-0.4 * t) + 0.1 * np.random.default_rng(0).normal(size=rows)}


def test_a_fit_has_the_curve_and_band_of_the_delta_method():
    data = decay()
    (a, k), covariance = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), *data.values(), [1, 0.1])
    figure = po.parse(DECAY).solve(data).plot()
    assert drawn(figure, "data") == pytest.approx(np.transpose(list(data.values())))
    t, y = drawn(figure, "fit").T
    assert len(t) > 100
    assert y == pytest.approx(a * np.exp(-k * t), rel=1e-5)
    t, edge = drawn(figure, "95% band").T
    slopes = np.exp(-k * t) * [np.ones_like(t), -a * t]
    reach = stats.t.ppf(0.975, 28) * np.sqrt(np.einsum("im,ij,jm->m", slopes, covariance, slopes))
    assert np.abs(edge - a * np.exp(-k * t)) == pytest.approx(reach, rel=1e-3)


@pytest.mark.parametrize("rows", [30, 200_000])
def test_pictures_are_of_the_data_as_they_were_solved(rows, tmp_path):
    data = decay(rows)
    result = po.parse(DECAY).solve(data)
    for array in data.values():
        array[:] = np.nan
    t, y = drawn(result.plot(), "data").T
    assert len(t) == min(rows, 4000)
    assert y == pytest.approx(np.interp(t, *decay(rows).values()))
    assert len(Page(result, tmp_path).source) < 500_000


@pytest.mark.parametrize(
    "goal",
    ["minimize sum(cauchy(r, 0.1))", "minimize sum(huber(r, 0.1))", "minimize norm1(r)", "maximize inliers(r, 0.2)"],
)
def test_outliers_are_marked_along_the_axis_that_the_model_has(goal):
    wrong = np.arange(50) % 7 == 3
    y = 2 * np.linspace(0, 10, 50) + 1 + 0.05 * np.sin(7 * np.arange(50)) + 5 * wrong
    text = f"param y[50]; param t = linspace(0, 10, 50); var a start 2; var b start 1; let r = y - a * t - b; {goal}"
    marked = drawn(po.parse(text).solve({"y": y}).plot(), "outliers")
    assert marked == pytest.approx(np.transpose([np.linspace(0, 10, 50), y])[wrong])


def test_a_polynomial_from_python_is_drawn_against_its_argument():
    t = np.linspace(0, 1, 20)
    m = po.Model()
    m.minimize(po.sum_squares(np.vander(t, 4) @ m.var("c", 4) - np.sin(4 * t)))
    curve = drawn(m.solve().plot(), "fit")
    assert curve == pytest.approx(np.transpose([t, np.polyval(np.polyfit(t, np.sin(4 * t), 3), t)]))


@pytest.mark.parametrize("seed", range(8))
def test_a_region_keeps_its_corners_on_the_axes(seed):
    a, b, c = np.random.default_rng(seed).uniform(1, 100, 3).tolist()
    figure = po.parse(f"var x, y >= 0; maximize x + y; {a} x + {b} y <= {c}").solve().plot()
    corners = np.unique(drawn(figure, "feasible").round(9), axis=0)
    assert corners == pytest.approx(np.array([[0, 0], [0, c / b], [c / a, 0]]), abs=1e-8)


def test_a_linear_program_has_its_region_uses_and_prices():
    figure = po.parse(PLAN).solve().plot()
    assert {tuple(corner) for corner in drawn(figure, "feasible").round(2)} == {(0, 0), (40, 0), (20, 20), (0, 33.33)}
    bars = {axes.get_title(): [bar.get_width() for bar in axes.patches] for axes in figure.axes if axes.get_title()}
    assert bars == {"Use of the limit": pytest.approx([1, 1, 0.25]), "Shadow price": pytest.approx([5, 10, 0])}


def test_steepest_descent_zigzags_beside_newton():
    text = "var x start 10; var y start 1; minimize 0.5 (x^2 + 10y^2)"
    figure = po.parse(text).solve(method="gradient", step="exact").plot()
    k = np.arange(10)[:, None]
    assert drawn(figure, "steepest descent")[:10] == pytest.approx([10, 1] * (9 / 11) ** k * [1, -1] ** k, rel=1e-5)
    assert drawn(figure, "Newton")[:2] == pytest.approx(np.array([[10, 1], [0, 0]]), abs=1e-9)


def test_an_image_stands_beside_its_input_and_is_written(tmp_path):
    result = po.solve(EXAMPLES / "convex" / "rof.opt")
    images = {axes.get_title(): axes.images[0].get_array() for axes in result.plot().axes if axes.images}
    with Image.open(EXAMPLES / "data" / "noisy.png") as noisy:
        assert np.allclose(images["input"], np.asarray(noisy) / 255)
    assert np.allclose(images["U"], result["U"])
    assert main([str(EXAMPLES / "convex" / "rof.opt"), "--out", f"U={tmp_path / 'clean.png'}"]) == 0
    with Image.open(tmp_path / "clean.png") as clean:
        assert np.abs(np.asarray(clean) / 255 - result["U"]).max() <= 0.5 / 255


@pytest.mark.parametrize(("text", "words"), [("x[3]", "no image"), ("x[20, 20]", "from 0 to 1")])
def test_what_is_no_image_is_not_written_as_one(text, words, tmp_path):
    with pytest.raises(po.ModelError, match=words):
        po.parse(f"var {text}; minimize sum_squares(x - 200)").solve().save(tmp_path / "x.png", "x")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("example", "captions"),
    [
        ("convex/lasso", ["4 of 40 entries", "Convergence of working set"]),
        ("convex/robust_pca", ["W, 40 × 40", "Convergence of admm"]),
        ("planning/transport", ["The use of each limit", "ship, by label"]),
        ("nonconvex/phase_amplitude", ["|x|", "Convergence"]),
        ("nonconvex/dictionary", ["Convergence"]),
        ("smooth/rosenbrock", ["Contours of the objective, and the iterates", "Convergence of lm"]),
    ],
)
def test_a_page_is_whole_in_itself(example, captions, tmp_path):
    page = Page(po.solve(EXAMPLES / f"{example}.opt"), tmp_path)
    assert all(words in page.text for words in (*captions, "Violation", "The class is", "chosen"))
    assert {"math", "svg"} <= set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "\\" not in page.text


def test_labels_stay_text(tmp_path):
    labels = ", ".join(f'"{label}"' for label in HOSTILE)
    limits = f'c: x[p] <= 2 for p in P; x["{HOSTILE[0]}"] >= 0'
    text = f"set P = {{{labels}}}; var x[P] <= 1; maximize sum(x); subject to {limits}"
    result = po.parse(text).solve()
    page = Page(result, tmp_path)
    assert not {"script", "img"} & set(page.tags)
    assert "$x^2$ and $" in page.texts
    assert "alert(1)" in page.source.split("<h2>")[1]
    assert "<script" not in result._repr_html_()
    assert "x[&lt;script&gt;" in result._repr_html_()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("var x, y >= 0; minimize x; subject to x + y <= -1", "no point is left"),
        ("var x, y >= 0; maximize x; subject to x - y <= 1", "without end"),
        ("var x, y; minimize 0 * x", "optimal"),
        ("var x, y; subject to x + y == 1; x - y == 0", "feasible region"),
        ("var x, y integer >= 0; maximize x + y; subject to 2x + 3y <= 7; 3x + y <= 6", "whole points"),
        ("var x, y >= 0.1; minimize x + y; subject to x * y == 1", "Contours"),
        ("var x[2]; minimize sum(x * log(x))", "Contours"),
        ("var z complex; minimize abs(z - 1j)", "optimal"),
        ("var x[5]; minimize sum_squares(x); show y = x / 0; show Z = zeros(3, 3)", "Z, 3 × 3"),
        ("var x; minimize exp(x)", "No answer passed"),
    ],
)
def test_every_kind_of_result_has_a_page(text, words, tmp_path):
    assert words in Page(po.parse(text).solve(), tmp_path).text


def test_a_result_that_has_travelled_keeps_its_tables(tmp_path):
    page = Page(pickle.loads(pickle.dumps(po.parse(PLAN).solve())), tmp_path)
    assert all(words in page.text for words in ("利润 = 1700", "Shadow price"))


def test_a_bad_place_for_the_page_is_found_before_the_solve(tmp_path, capsys):
    assert main([str(EXAMPLES / "production.opt"), "--report", str(tmp_path / "none" / "a.html")]) == 1
    out, err = capsys.readouterr()
    assert (out, "folder" in err) == ("", True)


def test_matplotlib_waits_until_a_picture_is_asked_for():
    code = "import sys, plainopt as po; r = po.solve(sys.argv[1]); str(r); r._repr_html_(); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", code, EXAMPLES / "smooth" / "decay.opt"], text=True
    ).split()
    assert not {"matplotlib", "sympy", "latex2mathml"} & set(modules)


def test_a_browser_draws_the_page(tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not on the PATH")
    (tmp_path / "plan.opt").write_text(PLAN, "utf-8")
    page = tmp_path / "plan.html"
    assert main([str(tmp_path / "plan.opt"), "--report", str(page)]) == 0
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --window-size=900,2000 --enable-logging=stderr"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    files = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'shot.png'}", page.as_uri()]
    log = subprocess.run([browser, *flags.split(), *files], capture_output=True, timeout=120, check=True).stderr
    assert b"CONSOLE" not in log  # As for a resource that was refused, or a broken drawing.
    with Image.open(tmp_path / "shot.png") as shot:
        pixels = np.asarray(shot.convert("RGB"), int)
    region, bars = ((np.abs(pixels - colour).max(axis=2) <= 3).sum() for colour in ([211, 224, 238], [224, 130, 20]))
    assert region > 50_000
    assert bars > 5_000
