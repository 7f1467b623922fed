"""Text that has been through a file comes back as it was written."""

import pytest

import plainopt as po
from plainopt.dsl.files import read_file, read_text


@pytest.mark.parametrize("frame", ["{}5\n", "k,v\na,{}5\n", "x{}1", "var x{}0;minimize x", "k,v\n{},1\n"])
@pytest.mark.parametrize("word", ["−", "≤", "×", "°", "€", "Юг", "Москва", "甲"])
def test_short_utf8(tmp_path, frame, word):
    (tmp_path / "t").write_bytes(frame.format(word).encode())
    assert read_text(tmp_path / "t") == frame.format(word)


def test_labels_that_begin_like_formulas(tmp_path):
    (tmp_path / "t.csv").write_text("k,v\n'=a,1\n'-b,2\n''+c,3\n'@d,4\n'tis,5\n")
    assert read_file(tmp_path / "t.csv").labels("k").tolist() == ["=a", "-b", "'+c", "@d", "'tis"]


def test_a_saved_result_is_data_again(tmp_path):
    labels = 'set P = {"=a", "-b", "+c", "@d", "\'=e"}\n'
    po.parse(labels + "var x[P] >= [1, 2, 3, 4, 5]; minimize sum(x)").solve().save(tmp_path / "x.csv")
    again = po.parse(labels + "param x[P]; var y[P] >= x; minimize sum(y)").solve({"x": tmp_path / "x.csv"})
    assert again["y"].tolist() == [1, 2, 3, 4, 5]
