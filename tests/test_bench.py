import argparse
import json

from texelflow._bench.libraries import Texelflow
from texelflow._cli.bench import configure


def bench(*arguments):
    parser = argparse.ArgumentParser()
    configure(parser)
    options = parser.parse_args(["-b", "cpu", "--seconds", "0", *arguments])
    return options.run(options)


def test_results_are_checked_against_numpy(capsys, monkeypatch):
    assert bench("-k", "mobile", "-k", "training", "-k", "pool", "--json") == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert list(results) == ["pool", "mobile-network", "training-step"]
    assert {"cpu", "numpy"} <= results["pool"].keys()
    monkeypatch.setattr(Texelflow, "softmax", lambda self, x: x)
    assert bench("-k", "softmax") == 1
    assert "softmax on cpu differs from numpy" in capsys.readouterr().out
