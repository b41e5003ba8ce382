"""The race's judging, tables and chart. Nothing here is fetched, and no time is asserted."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import in_python
import race
import report
import sources
from inputs import noise
from timing import CannotRun, Timing, judge
from workloads import Workload


def timing(*outputs, warm=(1.0,)):
    return Timing(10.0, list(warm), [np.array(output, "float32") for output in outputs])


def entry(ours, peer):
    return {
        "ours": {"warm_ms": ours, "first_ms": [100]},
        "peer": {"warm_ms": peer, "first_ms": [1500]},
    }


RESULTS = {
    "cpu": {
        "ours": "cpu",
        "peer": "A & B",
        "rounds": 3,
        "setup": {"CPU": "Some CPU"},
        "workloads": {
            "slow": entry([4], [2]),
            "even": entry([2], [4]),
            "fast": entry([1, 90, 0.5], [8]),
            "wrong": {"failed": "differs"},
            "training": {"peer_cannot_run": "no such kernel"},
        },
    }
}


def test_agreeing_results_give_each_rounds_median():
    rounds = [(timing([1, 100.1], warm=[1, 2, 9]), timing([[1, 100]], warm=[4]))]
    judged = judge(rounds, 2e-3)
    assert (judged["ours"]["warm_ms"], judged["peer"]["warm_ms"]) == ([2], [4])


@pytest.mark.parametrize(
    "ours",
    [([1, 100], [1.01]), ([1, 100], [np.nan]), ([1, np.inf], [1]), ([1, 100],), ([1, 100], [1, 1])],
)
def test_a_wrong_result_in_any_round_or_output_loses(ours):
    right = timing([1, 100], [1])
    assert list(judge([(right, right), (timing(*ours), right)], 2e-3)) == ["failed"]


def test_the_table_has_speed_ups_and_names_what_is_missing():
    lines = report.table(RESULTS["cpu"]).splitlines()
    assert "| fast | 8.0 | 1.0 | 8.00 | 1,500 | 100 | 15.00 |" in lines
    assert "| wrong |  | **failed** |  |  |  |  |" in lines
    assert "| **Geometric mean**, without the failed |  |  | **2.00** |  |  | **15.00** |" in lines
    assert "A & B cannot run: training." in lines


def test_the_chart_spaces_equal_ratios_equally(tmp_path, capsys):
    (tmp_path / "results.json").write_text(json.dumps(RESULTS))
    report.main([str(tmp_path / "results.json"), "--chart", str(tmp_path / "chart.svg")])
    assert "| CPU | Some CPU |" in capsys.readouterr().out
    svg = ElementTree.parse(tmp_path / "chart.svg")
    slow, even, fast = (int(dot.get("cx")) for dot in svg.findall("{*}circle"))
    assert 0 < even - slow == pytest.approx(fast - even, abs=1)
    assert {"against A & B", "cpu (1 failed)", "2.00"} <= {t.text for t in svg.findall("{*}text")}


def squares(job):
    return timing(*(feed["x"] ** 2 for feed in job.feeds))


def unchanged(job):
    return timing(*(feed["x"] for feed in job.feeds))


def refuses(job):
    raise CannotRun("no such kernel")


@pytest.mark.parametrize(
    ("peer", "key", "status"),
    [(squares, "ours", 0), (unchanged, "failed", 1), (refuses, "peer_cannot_run", 1)],
)
def test_a_race_records_its_outcome_beside_other_races(peer, key, status, tmp_path, monkeypatch):
    square = Workload("square", "program", {"x": noise(5)}, steps=[("x", "Square", {"x": "x"}, {})])
    ours = race.Side("cpu", lambda job: in_python.texelflow(job, "cpu"))
    monkeypatch.setitem(race.RACES, "tiny", race.Race(ours, race.Side("numpy", peer), [square]))
    monkeypatch.setattr(sources, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(race, "NO_SHADER_CACHES", {})
    file = tmp_path / "results.json"
    file.write_text(json.dumps(RESULTS))
    assert race.main(["tiny", "--results", str(file)]) == status
    results = json.loads(file.read_text())
    assert key in results["tiny"]["workloads"]["square"]
    assert results["cpu"] == RESULTS["cpu"]
