"""Each example keeps its class and engine when its objective is negated and its constraints are turned round."""

import re
import shutil

import pytest
from examples.gallery import FOLDER, PATHS

import plainopt as po

TURNED = {"<=": ">=", ">=": "<=", "==": "=="}
GOAL = re.compile(r"^(minimize|maximize) (\w+: )?([^#\n]*[^#\s+,-])( +#.*)?$(?!\n +[-+])", re.MULTILINE)
LIMIT = re.compile(r"^(  |subject to )(\w+: )?([^#<>=\n]+) (<=|>=|==) ([^#<>=\n]+?)( for .*)?$", re.MULTILINE)


def negated(goal):
    return f"{'maximize' if goal[1] == 'minimize' else 'minimize'} -({goal[3]})"


def turned(limit):
    return f"{limit[1]}0 {TURNED[limit[4]]} ({limit[3]}) - ({limit[5]}){limit[6] or ''}"


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return shutil.copytree(FOLDER, tmp_path_factory.mktemp("respelt") / "examples")


@pytest.mark.parametrize("name", sorted(PATHS))
def test_class_and_engine(name, copies):
    text, copy = PATHS[name].read_text("utf-8"), copies / PATHS[name].relative_to(FOLDER)
    copy.write_text(LIMIT.sub(turned, GOAL.sub(negated, text)), "utf-8")
    ours, theirs = (po.load(path).explain().to_dict() for path in (PATHS[name], copy))
    assert [theirs[key] for key in ("class", "backend", "method")] == [
        ours[key] for key in ("class", "backend", "method")
    ]
