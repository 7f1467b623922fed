"""A model or data file runs no code, writes nothing and opens no connection."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import xlsxwriter
from PIL import Image
from scipy import io

# An audit hook cannot be removed, so it lives in a process of its own. It stops what it sees.
WATCHED = """
import json, os, sys
import plainopt as po

FORBIDDEN = ("socket.", "urllib.", "http.", "subprocess.", "pickle.", "os.system", "os.exec", "os.posix_spawn",
             "os.fork", "os.mkdir", "os.remove", "os.rename", "tempfile.")

def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(FORBIDDEN) or (event == "compile" and "planted" in str(arguments[0])[:100]):
        events.append(event)
        raise RuntimeError(event)

found, texts = {}, json.load(sys.stdin)
sys.addaudithook(watch)
for name, text in texts.items():
    events = []
    try:
        outcome = exec(text) if name == "control" else po.parse(text).solve().objective
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    found[name] = outcome, events
print(json.dumps(found))
"""
CODE = "__import__('os').mkdir('planted')"
READS = {
    'read("objects.npy")': "could run code",
    'read("objects.npz").A': "could run code",
    'read("pickle.npy")': "damaged",
    'read("pickle.mat")': "damaged",
    'read("header.npy")': "damaged",
    'read("data.pkl")': "ModelError",
    'read("inside.mat").A': 3,
    'read("formula.xlsx")': 8,
    'read("formula.csv").y': "formula.csv",
    'read("plain.csv").y': 3,
    'read("plain.json")': 3,
    'read("plain.png")': 4,
    'read("plain.mtx")': 2,
    'read("http://host.invalid/a.csv")': "There is no file",
    'read("ftp://host.invalid/a.npy")': "There is no file",
    'read("| mkdir planted")': "There is no file",
    f'eval("{CODE}")': "`eval` is not defined",
    "x.__class__": "is no table",
}


class Planted:
    def __reduce__(self):
        return os.mkdir, ("planted",)


def write_files(folder):
    objects, pickled = np.array([Planted()]), pickle.dumps(Planted())
    np.save(folder / "objects.npy", objects)
    np.savez(folder / "objects.npz", A=objects)
    for name in ("pickle.npy", "pickle.mat", "data.pkl"):
        (folder / name).write_bytes(pickled)
    header = b"__import__('os').mkdir('made')\n"
    (folder / "header.npy").write_bytes(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header)
    io.savemat(folder / "inside.mat", {"A": [1.0, 2.0], "B": np.frombuffer(pickled, np.uint8)})
    with xlsxwriter.Workbook(folder / "formula.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write_formula("A2", '=WEBSERVICE("http://host.invalid/")', None, 7)
    (folder / "formula.csv").write_text(f"t,y\n1,2\n2,={CODE}\n")
    (folder / "plain.csv").write_text("t,y\n1,1\n2,2\n")
    (folder / "plain.json").write_text("[1, 2]")
    Image.new("L", (2, 2), 255).save(folder / "plain.png")
    io.mmwrite(folder / "plain.mtx", np.eye(2))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("data"))
    before = sorted(folder.iterdir())
    texts = {value: f"var x\nminimize x\nx >= sum({value})" for value in READS}
    texts |= {word: f'var x >= 0\nminimize x\noption {word} = "a.json"' for word in ("out", "report", "export")}
    texts["control"] = "open('a.json', 'w')"
    command = [sys.executable, "-B", "-c", WATCHED]
    run = subprocess.run(command, input=json.dumps(texts), cwd=folder, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert sorted(folder.iterdir()) == before
    return json.loads(run.stdout)


@pytest.mark.parametrize("value", READS)
def test_a_file_gives_its_numbers_or_an_error_and_does_nothing_else(watched, value):
    (outcome, events), expected = watched[value], READS[value]
    assert events == []
    if isinstance(expected, str):
        assert outcome.startswith("ModelError") and expected in outcome
    else:
        assert outcome == pytest.approx(expected)


@pytest.mark.parametrize("word", ["out", "report", "export"])
def test_no_option_in_a_model_writes_a_file(watched, word):
    outcome, events = watched[word]
    assert outcome.startswith("ModelError") and events == []


def test_the_hook_would_have_seen_it(watched):
    assert watched["control"][1] == ["open"]
