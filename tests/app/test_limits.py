"""Past a limit a model is refused, with the limit and the line, before the memory is taken. Below it, it is solved."""

import struct
import tracemalloc
import zipfile
import zlib
from io import BytesIO

import numpy as np
import pytest
import xlsxwriter
from scipy import io, sparse

import plainopt as po
from plainopt.dsl.calculus.derivatives import gradient
from plainopt.dsl.core.linear import reshape, window
from plainopt.dsl.core.tree import unknown, walk
from plainopt.dsl.core.values import Values

DENSE, TUPLES, NUMBER, DEEP = "dense array is 1e+08", "comprehension is 2e+07", "number is 1.8e308", "100 deep"


def at_least(value):
    return f"var x\nminimize x\nx >= {value}"


def refusal(text):
    tracemalloc.start()
    try:
        with pytest.raises(po.ModelError) as caught:
            po.parse(text).solve()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    return caught.value


def chain(step, length):
    lets = "".join(f"let a{k + 1} = {step.format(f'a{k}')}\n" for k in range(length))
    return f"var a0 >= 1\n{lets}minimize a{length}"


@pytest.mark.parametrize(
    ("value", "limit"),
    [
        ("9^9^9^9", NUMBER),
        ("1 / 9^9^9^9", NUMBER),
        ("(4 + 5)^400", NUMBER),
        ("1e200 * 1e200", NUMBER),
        pytest.param("1" * 10**6, NUMBER, id="a million digits"),
        ("sum(1..1e300)", TUPLES),
        ("len(range(20000001))", TUPLES),
        ("sum(1 for i in 1..1e4, j in 1..1e4)", TUPLES),
        ("sum(1 for i in 1..1e5, j in 1..i)", TUPLES),
        ("sum(randn(1e300, 1e300))", DENSE),
        ("sum(ones(1e5, 1e5))", DENSE),
        ("sum(ones(1e18, 1e18))", DENSE),
        ("max(ones(1e5, 1e5))", DENSE),
        ("ones(1e5, 1e5)", DENSE),
        ("sum(eye(1e5) + 1)", DENSE),
        ("sum(eye(1e5) @ ones(1e5, 1e4))", DENSE),
        ("sum(eye(1e5)[zeros(1e5), :] @ eye(1e5)[zeros(1e5), :].T)", DENSE),
        ("sum(kron(eye(1e5), eye(1e5)))", DENSE),
        ("sum(outer(ones(1e5), ones(1e5)))", DENSE),
        ("sum(roll(ones(1e10), 1))", DENSE),
        ("sum(ones(5)[zeros(1e5, 1e5)])", DENSE),
        ("sum(ones(5, 5)[zeros(1e5)[:, None], zeros(1e5)[None, :]])", DENSE),
        ("sum(sum(ones(1e5)[i : i + 5e4]) for i in range(5e4))", DENSE),
        ("sum(" + "[" * 40 + "x" + "]" * 40 + ")", "limit is 30"),
    ],
)
def test_a_value_past_a_limit(value, limit):
    error = refusal(at_least(value))
    assert (limit in error.message, error.line) == (True, 3), error


@pytest.mark.parametrize(
    "statement",
    [
        "var y[1e300, 1e300]",
        "x[:, None] + x[None, :] >= 0",
        "sum_squares(x[:, None] - x[None, :]) <= 1",
        "sum(ones(1e5, 1e5) @ x) >= 1",
        "cumsum(x) >= 1",
        "x + sum(x) >= 1",
        "real(fft(x)) >= 1",
        "sum(diag(x)) >= 1",
    ],
)
def test_an_expression_in_variables_past_the_limit(statement):
    error = refusal(f"var x[1e5] >= 0\nminimize sum(x)\n{statement}\nx[0] <= 5")
    assert (DENSE in error.message, error.line) == (True, 3), error


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("trace(eye(1e5))", 1e5),
        ("sum(diag(2 * ones(1e5)) @ ones(1e5))", 2e5),
        ("sum(diag(ones(1e5, 2) @ ones(2, 1e5)))", 2e5),
        ("sum(eye(1e5) @ eye(1e5))", 1e5),
        ("sum(ones(1e5, 1e5)[i, i] for i in range(7)) + ones(1e5, 1e5).T[3, 4]", 8),
        ("2^1023 / 2^1020", 8),
    ],
)
def test_what_is_never_built_is_not_refused(value, expected):
    assert po.parse(at_least(value)).solve().objective == pytest.approx(expected)


def test_a_recurrence_may_be_longer_than_the_nesting():
    assert po.parse(chain("abs({}) + 1", 150)).solve().objective == pytest.approx(151)
    model, decay = po.Model(), 1.0
    rate = model.var("rate", start=1)
    for _ in range(400):
        decay = decay - rate * decay / 400
    model.minimize((decay - 0.5) ** 2)
    assert model.solve()["rate"] == pytest.approx(400 * (1 - 0.5 ** (1 / 400)))


def test_linear_steps_and_a_long_maximum_do_not_nest():
    assert po.parse(chain("1.001 * {} + a0", 300)).solve().objective == pytest.approx((1.001**301 - 1) / 0.001)
    model = po.Model()
    x = model.var("x", lower=0)
    model.minimize(po.max(*(x + k for k in range(150))))
    assert model.solve().objective == pytest.approx(149)


def test_a_long_chain_of_selections_keeps_its_labels():
    lets = "".join(f"let a{k + 1} = a{k}[::-1]\n" for k in range(1001))
    text = f'let a0 = ["p", "q"]\n{lets}param c = {{"p": 1, "q": 2}}\n' + at_least("c[a1001[0]]")
    assert po.parse(text).solve().objective == pytest.approx(2)


def functions(body, count):
    lets = "".join(f"let f{k + 1}(t) = {body.format(f'f{k}')}\n" for k in range(count))
    return f"let f0(t) = t\n{lets}" + at_least(f"f{count}(0)")


def test_functions_are_limited_as_they_would_be_written_out():
    assert po.parse(functions("{}(t) + 1", 99)).solve().objective == pytest.approx(99)
    error = refusal(functions("{}(t) + 1", 100))
    assert (DEEP in error.message, error.line) == (True, 101)
    error = refusal(functions("{0}({0}(t))", 40))
    assert ("limit is 1e+05" in error.message, error.line) == (True, 17)


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (lambda m: m.set("I", range(10**10)), TUPLES),
        (lambda m: m.param("A", shape=(10**5, 10**5)), DENSE),
        (lambda m: m.var("x") * range(10**10), DENSE),
        (lambda m: m.var("x") * np.broadcast_to(1, (10**5, 10**5)), DENSE),
        (lambda m: m.var("x") * 10**400, NUMBER),
    ],
)
def test_python_has_the_same_limits(build, limit):
    with pytest.raises(po.ModelError) as caught:
        build(po.Model())
    assert limit in caught.value.message


def npy_header():
    file = BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)})
    return file.getvalue()


def write_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("A.npy", npy_header())


def write_png(path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 10**5, 10**5, 8, 0, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT" + zlib.compress(b"\0"), b"IEND"])))


def write_mat(path):
    io.savemat(path, {"A": np.ones((3, 5))})
    path.write_bytes(path.read_bytes().replace(struct.pack("=ii", 3, 5), struct.pack("=ii", 10**5, 10**5)))


def write_xlsx(path):
    with xlsxwriter.Workbook(path) as book:
        stray, good = book.add_worksheet(), book.add_worksheet()
        stray.write("A1", 1)
        stray.write("XFD10000", 2)
        good.write_column("A1", [3, 4])
        good.write_blank("XFD10000", None, book.add_format({"bold": True}))


MARKET = "%%MatrixMarket matrix {} real general\n{}\n"
FILES = {
    "a.npy": lambda path: path.write_bytes(npy_header()),
    "a.npz": write_npz,
    "tall.npz": lambda path: sparse.save_npz(path, sparse.coo_array(([1.0], ([0], [0])), (10**10, 2))),
    "a.png": write_png,
    "a.mat": write_mat,
    "a.xlsx": write_xlsx,
    "dense.mtx": lambda path: path.write_text(MARKET.format("array", "100000 100000\n1")),
    "full.mtx": lambda path: path.write_text(MARKET.format("coordinate", "100000 100000 2000000000\n1 1 1")),
    "tall.mtx": lambda path: path.write_text(MARKET.format("coordinate", "10000000000 2 1\n1 1 1")),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_declares_a_huge_array(tmp_path, name):
    FILES[name](tmp_path / name)
    error = refusal(f'var x\nparam A = read("{tmp_path / name}")')
    assert (DENSE in error.message, name in error.message, error.line) == (True, True, 2), error


def test_files_that_only_look_huge(tmp_path):
    write_xlsx(tmp_path / "a.xlsx")
    (tmp_path / "a.mtx").write_text(MARKET.format("coordinate", "1000000 1000000 1\n5 5 10"))
    text = at_least(f'sum(read("{tmp_path / "a.xlsx"}", sheet=2)) + trace(read("{tmp_path / "a.mtx"}"))')
    assert po.parse(text).solve().objective == pytest.approx(17)


@pytest.mark.parametrize("first", [12345678901234567, 12345678901234567890])
def test_long_labels_keep_their_digits(tmp_path, first):
    (tmp_path / "c.csv").write_text(f"id,cost\n{first},3\n{first + 1},5\n")
    text = f"""param t = read("{tmp_path / "c.csv"}", key="id")
        set P = {{{first}, {first + 1}}}
        var x[P] >= 1
        minimize t.cost @ x + sum(t.cost[[{first + 1}]]) + sum(100 for p in P if p == {first})
        x[{first + 1}] >= 2"""
    assert po.parse(text).solve().objective == pytest.approx(3 + 10 + 5 + 100)


def test_the_gradient_of_many_single_entries_takes_room_in_proportion():
    n, x = 400, unknown((20, 20))
    entries = [reshape(window(x, ((k // 20, k // 20 + 1, 1), (k % 20, k % 20 + 1, 1))), ()) for k in range(n)]
    slopes = gradient(sum(entry**2 * k for k, entry in enumerate(entries)), [x])
    assert Values().at({x: np.ones((20, 20))})(slopes) == pytest.approx(2 * np.arange(n))
    assert sum(node.size for node in walk([slopes])) < 30 * n


def test_many_written_indices_find_their_entries():
    lines = "".join(f'x["p", {k}] + y[{k}] >= c[{k}]; y[{k - 30}] <= 1\n' for k in range(30))
    sets = 'param c = 3 * range(30)\nset S = {(w, k) for w in {"q", "p"}, k in range(30)}\n'
    result = po.parse(f"{sets}var x[S], y[30] >= 0\nminimize sum(x)\n{lines}").solve()
    assert result["x"] == pytest.approx([0] * 31 + [3 * k - 1 for k in range(1, 30)])
