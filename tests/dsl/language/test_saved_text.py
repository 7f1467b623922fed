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


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("k,2,1\n7,20,10\n8,40,30\n", "k"),
        ("k,2,1\n7,20,10\n8,40,30\n", "K"),
        ("k\n\nk;2;1\n7;20;10\n8;40;30\n", "k"),
        ("2,k,1\n20,7,10\n40,8,30\n", "k"),
        (",2,1\n7,20,10\n8,40,30\n", ""),
    ],
)
def test_the_row_that_names_the_key_is_the_header(tmp_path, shown, text, key):
    (path := tmp_path / "t.csv").write_text(text)
    expected = {"7": {"1": 10, "2": 20}, "8": {"1": 30, "2": 40}}
    assert shown(f'param t[7..8, 1..2] = read("{path}", key="{key}"); show v = t') == expected
    assert shown(f'param t[7..8, 1..2] = read("other.csv", key="{key}"); show v = t', {"t": path}) == expected


def test_a_header_that_was_read_as_data_is_refused(tmp_path, shown):
    (path := tmp_path / "t.csv").write_text("k,3,2\na,30,20\n")
    with pytest.raises(po.ModelError, match='add `key="k"`'):
        shown(f'param t[{{"a"}}, 2..3] = read("{path}"); show v = t')


def test_a_numbered_key_names_no_header(tmp_path, shown):
    (path := tmp_path / "t.csv").write_text("a,1\nb,5\n")
    assert shown(f'show v = read("{path}", key="1")') == {"a": 1, "b": 5}
