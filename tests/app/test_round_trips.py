"""What is written comes back as the same thing."""

import pytest

import plainopt as po


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".json", ".npz"])
@pytest.mark.parametrize("labels", [["0", "1", "2"], ["2", "0", "1"], ['"NA"', '"null"', '"-"']])
def test_saved_values_are_matched_by_label_in_any_order(tmp_path, suffix, labels):
    limits = "; ".join(f"x[{label}] >= {10 * k}" for k, label in enumerate(labels))
    first = po.parse(f"set P = {{{', '.join(labels)}}}; var x[P]; minimize sum(x); subject to; {limits}")
    first.solve().save(path := tmp_path / f"plan{suffix}")
    second = po.parse(f"set P = {{{', '.join(labels[::-1])}}}; param x[P]; var y; minimize (y - x[{labels[2]}])^2")
    assert second.solve({"x": path})["y"] == pytest.approx(20)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("labels", [["b", "# a", "```"], [1234567890123456789, 1234567890123456788, 5]])
def test_no_label_is_taken_for_a_comment_or_rounded(tmp_path, suffix, labels):
    cost = dict(zip(labels, [1.0, 2.0, 3.0]))
    first = po.parse("param c; set P = keys(c); var x[P]; minimize sum(x); subject to; x >= c")
    first.solve({"c": cost}).save(path := tmp_path / f"x{suffix}", "x")
    second = po.parse("param c; set P = keys(c); param d[P]; var x[P]; minimize sum(x); subject to; x >= d")
    assert second.solve({"c": cost, "d": path})["x"] == pytest.approx([1, 2, 3])


def test_a_fractional_bound_on_an_integer_is_read_from_mps(tmp_path):
    (path := tmp_path / "m.mps").write_text(
        "NAME m\nROWS\n N c\nCOLUMNS\n M 'MARKER' 'INTORG'\n v c -1\n M 'MARKER' 'INTEND'\n"
        "RHS\nBOUNDS\n UP b v 3.5\nENDATA\n"
    )
    assert po.load(path).solve().objective == -3
