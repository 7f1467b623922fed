"""Feeds plainopt damaged models or tables: `python tests/fuzz.py models --minutes 10`. It needs a POSIX system.

Any input must give a result or a `ModelError`, soon. The shortest input found for each other ending is printed.
"""

import argparse
import random
import re
import resource
import signal
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import plainopt as po
from plainopt.dsl.surface.table import FUNCTIONS

EXAMPLES = Path(__file__).parents[1] / "examples"
PATIENCE, MEMORY = 8, 4 * 10**9  # Seconds of the processor's time, and bytes.
TOKEN = re.compile(r'"[^"\n]*"|\w+(?:\.\d+)?|[<>=!]=|<<|>>|\.\.|\s+|.', re.DOTALL)
SYMBOLS = [
    *"()[]{},;:.'\"^*/+-@%=<>#\n\\²ᵀ−×·≤（）\0\ufeff\u2028甲é",
    *["..", "**", "<=", ">=", "==", ">>", "!=", "None", "true", "inf", "1j", "0", "-1", "1e308", "1e-320", "0.5"],
    *["1e9", "99999999999999999999", '""', '"a"', "[]", "{}", "[:, None]", "[::-1]", ".T", " axis=1", "9^9^9^9"],
    *[
        f" {word} "
        for word in [
            "for",
            "in",
            "if",
            "and",
            "or",
            "not",
            "union",
            "var",
            "param",
            "set",
            "let",
            "show",
            "option",
            "start",
            "default",
        ]
    ],
    *[
        f" {word} "
        for word in ["integer", "binary", "complex", "psd", "symmetric", "rotation", "minimize", "maximize", "s.t."]
    ],
]
CELLS = [
    *",;\t|\"'\n\r #%$()-+.eE\0\ufeff，；",
    *["\r\n", '""', "NA", "nan", "inf", "1e999", "1,5", "1.234,5", "2024-02-30", "1/2/2024", "12:30", "TRUE", "0x1f"],
    *["sep=;\n", "甲", "1_0", "١٢", "½", "9" * 400, "1+2j", "\n\n", "Total", "=A1", "null", "[", "]", "{", "}", ":"],
]
READS = [
    'param t = read("{}"); show all = t',
    'param t = read("{}"); show sums = sum(t[columns(t)])',
    'param t = read("{}", key="{key}"); set K = keys(t); var x[K] >= 0 <= 1; minimize sum(x); show all = t',
    'param t = read("{}"); show one = t["{key}"]; show rows = len(t)',
    'param t = read("{}", header=true); show other = unique(t["{key}"]) union {{"a"}}',
    'param t[m, n] = read("{}", header=false); var x[n]; minimize sum_squares(t @ x - 1)',
]


def damaged(rng, parts, extras, others):
    parts = list(parts)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        k, kind = rng.randrange(len(parts) + 1), rng.random()
        alike = [part for part in parts if parts[k : k + 1] and part[:1].isalpha() == parts[k][:1].isalpha()]
        if kind < 0.15:
            del parts[k : k + rng.choice([1, 1, 2, 6])]
        elif kind < 0.6:
            parts[k : k + rng.randrange(2)] = [rng.choice(extras)]
        elif kind < 0.85 and alike:
            parts[k] = rng.choice(alike)
        else:
            donor = rng.choice(others)
            first = rng.randrange(len(donor))
            parts[k:k] = donor[first : first + rng.randrange(1, 12)] * rng.choice([1, 1, 1, 150])
    return "".join(parts)


def expression(rng, depth):
    """Well formed, so that it reaches the rules for shapes and the engines."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(
            [
                "x",
                "x",
                "X",
                "X",
                "y",
                "z",
                "A",
                "b",
                "b",
                "s",
                "0",
                "1",
                "-2",
                "0.5",
                "1j",
                "inf",
                "w",
                "w[1]",
                "[]",
                "x[1:]",
                "X.T",
                "t",
                "e",
            ]
        )
    inner = [expression(rng, depth - 1) for _ in range(3)]
    if rng.random() < 0.6:  # These seldom clash in shape, so that many models reach an engine.
        forms = ["{0} + sum({1})", "{0} - mean({1})", "2 * {0}", "abs({0})", "{0}^2", "max({0}, 0)", "norm1({0})"]
        forms += ["norm_fro({0})", "exp({0})", "norm0({0})", "huber({0}, 1)", "({0} - 1)", "sum_squares({0})"]
        return f"({rng.choice(forms).format(*inner)})"
    if (kind := rng.random()) < 0.45:
        extra = rng.choice(["", "", "", "", ", axis=0", ", axis=1", ", axis=-1, keepdims=true"])
        return f"{rng.choice(sorted(FUNCTIONS))}({', '.join(inner[: rng.choice([1, 1, 1, 2, 2, 3])])}{extra})"
    if kind < 0.9:
        return f"({inner[0]} {rng.choice(['+', '+', '-', '-', '*', '*', '/', '^', '@', '@', '%'])} {inner[1]})"
    forms = ["{}[{}]", "[{}, {}]", "sum({} * i for i in P if {} > 0)", "where({} < 1, {}, 0)", "({})' @ {}"]
    return rng.choice(forms).format(*inner)


def generated(rng):
    attribute = rng.choice(["", "", "", ">= 0", "integer >= 0 <= 3", "start 1", "binary"])
    text = "set P = 1..3; param A = [[1, 2, 0], [2, 5, 1], [0, 1, 3]]; param b = [1, -2, 3]; param s = 2\n"
    text += f"param t[P] = b; var x[3], y {attribute}; var w[P], e[0]; var z[3] complex\n"
    text += f"var X[3, 3] {rng.choice(['', 'psd', 'symmetric', 'rotation', attribute])}\n"
    text += f"minimize {rng.choice(['sum', 'sum_squares', 'norm1', 'max'])}({expression(rng, 3)})"
    text += rng.choice(["", " + sum_squares(x)", " + norm1(X)"])
    if rng.random() < 0.5:
        relation = rng.choice(["<=", "==", ">=", ">>"])
        text += f"\nsubject to {expression(rng, 2)} {relation} {expression(rng, rng.randrange(2))}"
    return text + f"\nshow it = {expression(rng, 2)}" * (rng.random() < 0.3)


def models(rng, folder):
    paths = sorted(EXAMPLES.rglob("*.opt"))
    texts = [TOKEN.findall(re.sub(r"#.*", "", path.read_text("utf-8"))) for path in paths]
    while True:
        k = rng.randrange(len(paths))
        text = generated(rng) if rng.random() < 0.7 else damaged(rng, texts[k], SYMBOLS + sorted(FUNCTIONS), texts)
        yield text, lambda text=text, k=k: po.models.TextModel(text, folder=paths[k].parent)


def tables(rng, folder):
    texts = ["".join(path.read_text("utf-8").splitlines(True)[:6]) for path in sorted(EXAMPLES.glob("data/*.csv"))]
    texts = [text[:300] for text in texts] + ['{"a": {"p": 1, "q": [2, 3]}}', '[{"k": "p", "v": 1}, {"k": "q"}]']
    parts = [re.findall(r"\w+|.", text, re.DOTALL) for text in texts]
    while True:
        own = rng.choice(parts)
        content = damaged(rng, own, CELLS, parts).encode(rng.choice(["utf-8"] * 5 + ["utf-16", "gb18030"]))
        content = content[: rng.randrange(len(content) + 1)] if rng.random() < 0.05 else content
        file = folder / ("t.json" if own[0] in "{[" else "t.csv")
        file.write_bytes(content)
        text = rng.choice(READS).format(file.name, key=own[0] if own[0].isalpha() else "k")
        yield f"{text}\n{content!r}", lambda text=text: po.models.TextModel(text, folder=folder)


def hang(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["models", "tables"])
    parser.add_argument("--minutes", type=float, default=10, help="of the processor's time")
    parser.add_argument("--seed", type=int, default=0)
    arguments, endings, faults = parser.parse_args(), Counter(), {}
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, hang)
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        for text, load in globals()[arguments.what](random.Random(arguments.seed), Path(folder)):
            if time.process_time() > 60 * arguments.minutes:
                break
            signal.setitimer(signal.ITIMER_PROF, PATIENCE)
            try:
                result = load().solve(time_limit=0.2, starts=1)
                result.to_dict(), str(result)
                endings[str(result.status)] += 1
            except po.ModelError as error:
                endings["ModelError" if str(error) else "no message"] += 1
            except Exception as error:
                own = [step for step in traceback.extract_tb(error.__traceback__)[1:] if "site-" not in step.filename]
                step = next((step for step in reversed(own) if step.name != "hang"), own[-1])
                place = f"{type(error).__name__} at {Path(step.filename).name}:{step.lineno}"
                endings["fault"] += 1
                if len(text) < len(faults.get(place, text * 3)) * 0.8:
                    faults[place] = text
                    print(f"--- {place}: {error}\n{text}", flush=True)
            signal.setitimer(signal.ITIMER_PROF, 0)
    print(dict(endings))
    return len(faults)


if __name__ == "__main__":
    raise SystemExit(main())
