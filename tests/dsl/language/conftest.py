import pytest

import plainopt as po

FILES = {
    "plants.csv": "plant,capacity\nSeattle,350\nDiego,600\n",
    "shops.csv": "shop,demand\nNY,325\nChi,300\nTop,275\n",
    "routes.csv": "plant,shop,cost\nDiego,Top,1.4\nSeattle,NY,2.5\nSeattle,Chi,1.7\nDiego,NY,2.6\nDiego,Chi,1.8\n",
    "wide.csv": "row,b,a\nq,1,2\np,3,4\n",
    "obs.csv": "t,y,run,ok,z\n0,1,a,TRUE,0.0\n1,,b,FALSE,1.5\n2,5,a,TRUE,2.0\n3,7,,FALSE,2.5\n",
    "twice.csv": "k,v\na,1\na,2\n",
    "ids.csv": "k,v\n01,1\nNA,2\n3,5\n",
    "numbered.csv": "k,v\n3,30\n1,10\n2,20\n",
    "keyless.csv": "k,v\na,1\n,2\n",
    "slip.csv": "k,v\na,1\nb,oops\n",
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shown():
    """The value of `v` in the JSON result of some statements."""

    def value(statements, data=None):
        return po.parse(f"var unused >= 0\nminimize unused\n{statements}").solve(data).to_dict()["shown"]["v"]

    return value
