import re
import runpy
import sys

import pytest

import texelflow as tx
from conftest import ROOT, skip_outside_ci, started


@pytest.mark.parametrize("name", ["cpu", "webgl"])
def test_the_example_reaches_97_percent(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["digits.py", "--epochs", "5", "--out", str(tmp_path)])
    try:
        example = runpy.run_path(str(ROOT / "examples" / "digits.py"))
    except ModuleNotFoundError as error:
        skip_outside_ci(f"the examples extra is needed: {error}")
    with tx.backend(started(name).name):
        example["main"]()
    printed = capsys.readouterr().out
    assert float(re.search(rf"([\d.]+)% of 360 held-out digits right on {name}", printed)[1]) >= 97
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
