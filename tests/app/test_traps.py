"""Tiny models of the kinds on which optimisation tools mislead, through the command and with default options."""

import json
import tomllib
from pathlib import Path

import pytest

from plainopt.command import main

FILES = [Path(__file__).with_name(name) for name in ("traps.toml", "more_traps.toml")]
CASES = [case for file in FILES for case in tomllib.loads(file.read_text("utf-8"))["case"]]
EXIT = {"error": 1, "infeasible": 3, "unbounded": 4, "limit": 5, "failed": 5}


def is_near(found, expected, case):
    if isinstance(expected, dict):
        return all(is_near(found[key], value, case) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(is_near(*pair, case) for pair in zip(found, expected))
    return abs(found - expected) <= case.get("atol", 0) + case.get("rtol", 1e-6) * abs(expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_trap_is_avoided(case, tmp_path, capsys):
    for name, text in {"model.opt": case["model"], **case.get("files", {})}.items():
        (tmp_path / name).write_text(text, "utf-8")
    status = main([str(tmp_path / "model.opt"), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["status"] in case["status"], result
    assert status == EXIT.get(result["status"], 0)
    said = " ".join([result.get("message", ""), *result.get("warnings", [])]).lower()
    assert [word for word in case.get("mentions", []) if word.lower() not in said] == []
    if not status:
        for key in case.keys() & {"objective", "variables", "duals"}:
            assert is_near(result[key], case[key], case), (key, result[key])
        assert [name for name in case.get("stderr_null", []) if result["stderr"][name] is not None] == []


def test_every_kind_has_further_instances():
    assert {case["kind"] for case in CASES if "kind" in case} == {case["name"] for case in CASES if "kind" not in case}
