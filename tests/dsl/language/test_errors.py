"""Each refusal has a place, and names its cause and mend in the user's words."""

import pytest

import plainopt as po

DECLARED = """
set P = {"Bonn", "Linz"}; param c[P] = [1, 2]; param A = [[1, 2, 3], [4, 5, 6]]; var x[3], y[P]
param obs = read("obs.csv"); param plants = read("plants.csv", key="plant")
"""


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("minimize nrom2(x)", ["`nrom2`", "`norm2`"]),
        ("minimize sum(A * x)", ["(2, 3)", "(3,)", "`A @ x`", "x[None, :]"]),
        ("minimize sum(A[:, :1] - y)", ["(2, 1)", "(2,)", "[:, 0]"]),
        ("minimize x @ x'", ["outer"]),
        ("show v = x'", ["transposed"]),
        ("show v = None", ["`None`"]),
        ("show v = eye(2)^-1", ["solve"]),
        ("minimize sum(x[t - 1] for t in range(3))", ["`t - 1` gives -1"]),
        ("minimize sum(sum(x[t : t + 2]) for t in range(3))", ["`t + 2` gives 4"]),
        ("minimize sum(x[x > 0])", ["depends on a variable"]),
        ('minimize y["Bon"]', ['"Bon"', 'Did you mean "Bonn"?']),
        ('minimize y @ {"Bonn": 1, "Graz": 2}', ['"Linz"', '"Graz"']),
        ('minimize plants["Deigo"]', ['Did you mean "Diego"?']),
        ('minimize sum(plants["capacty"])', ["Did you mean `capacity`?"]),
        ("minimize sum_squares(x[0] - obs.y)", ["obs.csv, row 3, column `y` is empty"]),
        ("minimize sum(y[obs.run])", ["obs.csv, row 5, column `run` is empty"]),
        ("minimize sum(obs.run)", ["`obs.run` is text"]),
        ('minimize x[:2] @ read("slip.csv").v', ["slip.csv, row 3, column `v` holds `oops`"]),
        ('param t = read("twice.csv", key="k")', ['"a" twice', "row 2", "row 3"]),
        ('param t = read("keyless.csv", key="k")', ["keyless.csv, row 3, column `k` is empty"]),
        ('param d[P] = {"Bonn": 1, "Lins": 2}; minimize d @ y', ['"Linz"', '"Lins"']),
        ("param d[P] = [1, 2, 3]", ["(2,)", "(3,)"]),
        ("param d", ["--data d="]),
        ("var z >= [1, 2]", ["`z` is one number", "z[2]"]),
        ("var z >= inf", ["finite"]),
        ('var Z[P, {"Linz", "Bonn"}] symmetric', ["Z[P, P]"]),
        ("let f(t) = f(t); minimize f(1)", ["cannot call itself"]),
        ("let S[i in 1..2] = {i}", ["let S(i)"]),
        ('set S = {1, "1"}', ["twice"]),
        ("show v = sum(1 for (c, j) in {(1, 2)})", ["`c` is declared already"]),
    ],
)
def test_refusal(text, words):
    with pytest.raises(po.ModelError) as caught:
        po.parse(DECLARED + text).solve()
    assert caught.value.line == 4
    assert [word for word in words if word not in caught.value.message] == []
