import json

from texelflow._cli.bench.libraries import Texelflow
from texelflow._cli.main import main


def bench(*arguments):
    return main(["bench", "-b", "cpu", "--seconds", "0", *arguments])


def test_results_are_checked_against_numpy(capsys, monkeypatch):
    assert bench("-k", "mobile", "-k", "training", "-k", "pool", "--json") == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert list(results) == ["pool", "mobile-network", "training-step"]
    assert {"cpu", "numpy"} <= results["pool"].keys()
    monkeypatch.setattr(Texelflow, "softmax", lambda self, x: x)
    assert bench("-k", "softmax") == 1
    assert "softmax on cpu differs from numpy" in capsys.readouterr().out


def test_the_keys_of_each_kind_of_result(capsys):
    parts = ["-k", "growth/reduction", "-k", "pool", "-k", "tiny-op"]
    assert bench(*parts, "--json") == 0
    record = json.loads(capsys.readouterr().out)
    assert list(record) == ["ok", "backends", "results"]
    assert {part: " ".join(row["cpu"]) for part, row in record["results"].items()} == {
        "pool": "first_ms median_ms error",
        "growth/reduction": "first_ms median_ms error host_bytes device_bytes ratio_to_work",
        "tiny-op": "us",
    }
