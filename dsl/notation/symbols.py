"""Users' names, labels and numbers in LaTeX. None of their characters can act as LaTeX, Markdown or HTML."""

from __future__ import annotations

import re

GREEK = re.compile(
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|upsilon|phi|chi|psi"
    "|omega|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Upsilon|Phi|Psi|Omega"
)
# MathJax, KaTeX and latex2mathml agree on no escapes inside \text, so each active character becomes its wide twin.
HARMLESS = {ord(character): ord(character) + 0xFEE0 for character in "\\{}$&#%^~<>`\"'"}
LONGEST_TEXT = 60
SUBSCRIPTED = re.compile(r"([A-Za-z]+)(?:_?([0-9]{1,9})|_([A-Za-z0-9]{1,12}))")


def text(words: str) -> str:
    words = words if len(words) <= LONGEST_TEXT else words[: LONGEST_TEXT - 1] + "…"
    safe = "".join(character if character.isprintable() else " " for character in words).translate(HARMLESS)
    return r"\_".join(rf"\text{{{part}}}" if part else "" for part in safe.split("_")) or r"\text{ }"


def _letter(word: str) -> str | None:
    return f"\\{word}" if GREEK.fullmatch(word) else word if re.fullmatch("[A-Za-zα-ω]", word) else None


def parts(name: str) -> tuple[str, str]:
    """A name's symbol and its subscript, which may be empty: `mu_1` is μ₁."""
    if (match := SUBSCRIPTED.fullmatch(name)) and (stem := _letter(match[1])):
        return stem, match[2] or _letter(match[3]) or text(match[3])
    return _letter(name) or text(name), ""


def symbol(name: str, indices: str = "") -> str:
    stem, own = parts(name)
    below = ",".join(filter(None, (own, indices)))
    return f"{stem}_{{{below}}}" if below else stem


def number(value: complex) -> str:
    """Of a literal, which has no sign."""
    if isinstance(value, complex):
        return ("" if value.imag == 1 else number(value.imag) + r"\,") + r"\mathrm{i}"
    mantissa, _, exponent = (str(value) if isinstance(value, int) and value < 10**20 else f"{value:.10g}").partition(
        "e"
    )
    if not exponent:
        return mantissa
    return ("" if mantissa == "1" else rf"{mantissa} \times ") + f"10^{{{int(exponent)}}}"
