import json
import os

import pytest

from texelflow._cli.main import main

SHORT = ["-k", "Neg", "--bench", "softmax"]


def test_a_report_has_the_driver_conformance_and_benchmark(webgl, tmp_path):
    assert main(["report", "-b", "webgl", *SHORT, "-o", str(tmp_path / "r.json")]) == 0
    report = json.loads((tmp_path / "r.json").read_text())
    details = report["backends"]["output"]["webgl"]["details"]
    assert (details["driver"], details["self-test"]) == (webgl.describe()["driver"], "passed")
    assert report["conformance"]["output"]["passed"] > 5
    assert report["bench"]["output"]["results"]["softmax"]["webgl"]["median_ms"] > 0


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Installs a backend named `broken`, with this body for its `download`."""

    def install(body):
        (tmp_path / "broken.py").write_text(
            "import os\nfrom texelflow_cpu import CpuBackend\n"
            f"class Broken(CpuBackend):\n    def download(self, data, spec): {body}\n"
        )
        (info := tmp_path / "broken-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[texelflow.backends]\nbroken = broken:Broken\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.chdir(tmp_path)
        assert main(["report", "-b", "broken", *SHORT]) == 1
        return json.loads((tmp_path / "texelflow-report.json").read_text())

    return install


def test_failures_come_with_their_case_files(installed):
    part = installed("return super().download(data, spec) * 2")["conformance"]
    assert part["status"] == 1 and part["case_files"]
    assert len(part["output"]["results"]) == part["output"]["failed"] > 0


def test_a_crash_is_reported_too(installed):
    part = installed("os._exit(70)")["bench"]
    assert part["status"] == 70
