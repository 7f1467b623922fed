"""Files written by other libraries, and Python's table objects."""

import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from plainopt.dsl.files import as_table, read_file
from plainopt.grammar.errors import ModelError

MATRIX = np.array([[1, 0], [3, 4]])


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for k, row in enumerate(rows):
                sheet.write_row(k + 1, 1, row)
    return path


def test_workbook(tmp_path):
    rows = [["Title"], [], ["id", "day", "y"], [1, datetime.date(2024, 1, 31), 1.234], [2, "2024/2/1", "2,5"], [3]]
    path = write_workbook(tmp_path / "a.xlsx", Blank=[], Obs=rows, A=MATRIX.tolist())
    table = read_file(path)
    assert table.labels("id").tolist() == [1, 2, 3]
    assert table.labels("day").tolist() == ["2024-01-31", "2024-02-01", ""]
    assert_array_equal(table.numbers("y"), [1.234, 2.5, np.nan])
    assert table.describe("y", 2) == "a.xlsx, sheet `Obs`, row 7, column `y` is empty"
    assert_array_equal(read_file(path, sheet="a"), MATRIX)
    assert_array_equal(read_file(path, sheet=3), MATRIX)
    with pytest.raises(ModelError, match="Did you mean `Obs`"):
        read_file(path, sheet="Obz")


def test_json(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"c": {"a": {"x": 1}}, "A": [[1, null]], "P": ["a", "b"], "t": [{"k": "01", "y": 2}, {"k": "2"}]}')
    data = read_file(path)
    assert data["c"] == {"a": {"x": 1.0}} and data["P"].tolist() == ["a", "b"]
    assert_array_equal(data["A"], [[1, np.nan]])
    assert data["t"].labels("k").tolist() == ["01", "2"] and data["t"].missing("y").tolist() == [False, True]
    for text, message in [("[[1], [2, 3]]", "lengths"), ('{"a": 1, "a": 2}', "twice"), ("[1,\n x]", "line 2")]:
        path.write_text(text)
        with pytest.raises(ModelError, match=message):
            read_file(path)


def test_numpy(tmp_path):
    np.savez(tmp_path / "a.npz", A=MATRIX, P=["a", "b"])
    data = read_file(tmp_path / "a.npz")
    assert data["A"].dtype == np.float64 and data["P"].tolist() == ["a", "b"]
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(ModelError, match="could run code"):
        read_file(tmp_path / "a.npy")


def test_matlab(tmp_path):
    names = np.array(["a", "bc"], object)
    scipy.io.savemat(tmp_path / "a.mat", {"A": MATRIX, "b": [[1], [2]], "s": {"mu": 2}, "P": names})
    data = read_file(tmp_path / "a.mat")
    assert data["A"].dtype == np.float64 and data["b"].tolist() == [1, 2]
    assert data["s"]["mu"].tolist() == 2 and data["P"].tolist() == ["a", "bc"]


def test_sparse_stays_sparse(tmp_path):
    sparse = scipy.sparse.csc_array(MATRIX)
    scipy.io.mmwrite(tmp_path / "a.mtx", sparse)
    scipy.sparse.save_npz(tmp_path / "a.npz", sparse)
    scipy.io.savemat(tmp_path / "a.mat", {"A": sparse})
    for loaded in [read_file(tmp_path / "a.mtx"), read_file(tmp_path / "a.npz"), read_file(tmp_path / "a.mat")["A"]]:
        assert isinstance(loaded, scipy.sparse.csr_array) and loaded.dtype == np.float64
        assert_array_equal(loaded.toarray(), MATRIX)


def test_images(tmp_path):
    def saved(image, **options):
        image.save(tmp_path / "a.png", **options)
        return read_file(tmp_path / "a.png")

    grey = Image.fromarray(np.array([[0, 51]], np.uint8))
    assert_allclose(saved(grey), [[0, 0.2]])
    assert_allclose(saved(grey.convert("P")), [[0, 0.2]])
    assert_allclose(saved(Image.fromarray(np.array([[0, 13107]], np.uint16))), [[0, 0.2]])
    assert_allclose(saved(Image.new("RGBA", (1, 1), (255, 0, 0, 51))), [[[1, 0.8, 0.8]]])
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown after a quarter turn clockwise.
    assert_allclose(saved(grey, exif=exif), [[0], [0.2]])


@pytest.mark.parametrize("suffix", ["xlsx", "npy", "npz", "mat", "mtx", "png", "jpg", "json"])
def test_damaged_files(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    write = {
        "xlsx": lambda: write_workbook(path, A=MATRIX.tolist()),
        "npy": lambda: np.save(path, MATRIX),
        "npz": lambda: np.savez(path, A=MATRIX),
        "mat": lambda: scipy.io.savemat(path, {"A": np.eye(9)}),
        "mtx": lambda: scipy.io.mmwrite(path, np.eye(9)),
        "json": lambda: path.write_text("[1, 2, 3]"),
    }
    write.get(suffix, lambda: Image.new("L", (9, 9)).save(path))()
    whole = path.read_bytes()
    for damaged in [b"", b"not data", whole[: len(whole) // 2]]:
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match=path.name):
            read_file(path)


def test_dataframe():
    columns = {"y": [1.5, np.nan], "id": [1.0, 2.0], "n": pd.array([1, None]), "k": [" a", None], 2024: [1, 2]}
    frame = pd.DataFrame(columns | {"day": pd.to_datetime(["2024-01-31", None])})
    table = as_table(frame, "obs")
    assert table.index_names == () and table.names[4] == "2024"
    assert np.shares_memory(table.numbers("y"), frame["y"].to_numpy())
    assert table.labels("id").dtype == np.int64
    assert table.labels("k")[0] == "a" and table.labels("day")[0] == "2024-01-31"
    assert all(table.missing(name).tolist() == [False, True] for name in ["y", "n", "k", "day"])
    assert table.describe("y", 1) == "obs, row 1, column `y` is empty"


def test_an_index_becomes_columns():
    frame = pd.DataFrame({"p": ["a", "b"], "t": [1, 2], "y": [3, 4]})
    table = as_table(frame.set_index(["p", "t"]), "obs")
    assert (table.names, table.index_names) == (("p", "t", "y"), ("p", "t"))
    assert table.labels("t").tolist() == [1, 2]
    assert as_table(frame.set_index("p", drop=False), "obs").names == ("p", "t", "y")
    assert as_table(frame[1:], "obs").labels("").tolist() == [1]


def test_dict_of_columns():
    table = as_table({"k": ["a", np.nan], "y": [1, None], "z": np.array([1j, 2])}, "obs")
    assert table.missing("k").tolist() == table.missing("y").tolist() == [False, True]
    assert table.numbers("z").tolist() == [1j, 2]
    with pytest.raises(ModelError, match="`a` has 1 rows but `b` has 2"):
        as_table({"a": [1], "b": [1, 2]}, "obs")
