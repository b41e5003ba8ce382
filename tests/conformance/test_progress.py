import itertools
import re
import shutil

import numpy as np
import pytest

from faulty_backends import Faulty, registered
from texelflow._cli.main import main
from texelflow.extend import KERNELS, HostKernel, save_case
from texelflow_conformance import Result, _command
from texelflow_conformance._costs import _BY_FAMILY
from texelflow_conformance._entry import family_of
from texelflow_conformance._progress import Pace
from texelflow_conformance._selection import Selection
from texelflow_conformance._session import Job
from texelflow_conformance._source import Source
from texelflow_conformance._workers import _shares


def seconds_for(name):
    slow = family_of(name) in ("conv", "conv_backprop", "matmul", "scan")
    return 3 if slow else 0.1 if issubclass(KERNELS[name], HostKernel) else 0.6


def results_at(scale, workers):
    """The time of each result and its kernel, where workers take the families as a run's do."""
    clocks, results = [0.0] * workers, []
    for job in _shares(Job("cpu", Source(Selection()), None)):
        free = clocks.index(min(clocks))
        for name in job.source.selection.kernel_names():
            for _ in range(round(seconds_for(name) * scale * 20)):
                results.append((clocks[free], name))
                clocks[free] += 1 / 16
    return sorted(results)


@pytest.mark.parametrize(("scale", "workers"), [(0.5, 1), (2, 1), (1, 2), (1, 4), (4, 4)])
def test_the_estimate_comes_early_and_follows_the_pace(scale, workers):
    pace, results = Pace(Source(Selection())), results_at(scale, workers)
    lines = [
        (now, str(pace)) for now, name in results if pace.add(Result("", name, "", "passed"), now)
    ]
    second_kernel = next(now for now, name in results if name != results[0][1])
    assert lines[0][0] == max(2, second_kernel)
    assert 3 <= len(lines) <= 16
    assert all(b[0] - a[0] <= 30 for a, b in itertools.pairwise(lines))
    for now, text in lines:
        ends = [int(n) * (1, 60)[u == "min"] for n, u in re.findall(r"(\d+) (s|min)\b", text)]
        left, rounding = results[-1][0] - now, 30 if ends[0] >= 120 else 1
        assert ends[0] - rounding <= left <= ends[-1]


def test_each_cost_names_a_family():
    assert _BY_FAMILY.keys() <= set(map(family_of, KERNELS))


def test_the_estimate_does_not_read_case_files_again(tmp_path):
    for name in ("Abs", "Neg"):
        save_case(tmp_path / name, KERNELS[name](), [np.zeros(1)], [np.zeros(1)])
    pace = Pace(Source(Selection(files=[str(file) for file in tmp_path.iterdir()])))
    shutil.rmtree(tmp_path)
    pace.add(Result("", "Abs", "", "passed"), 0)
    pace.add(Result("", "Neg", "", "passed"), 30)
    assert str(pace) == "1 of 2 kernels; 2 ok, 0 failed; about 3 s to 43 s left"


def test_a_pipe_is_told_the_backends_first_and_then_the_progress(capsys, monkeypatch):
    name, ticks = registered(Faulty()), itertools.count()
    monkeypatch.setattr(_command.tx, "list_backends", lambda automatic: [name])
    monkeypatch.setattr(_command, "monotonic", lambda: next(ticks) / 4)
    assert main(["conformance", "-k", "Is*", "--quick"]) == 0
    out, err = capsys.readouterr()
    first, second, *others = err.splitlines()
    assert (first, second[:9]) == (f"Backends: {name}", "Checking:")
    assert re.fullmatch(rf"{name}: 1 of 3 kernels; \d+ ok, 0 failed; about .* left", others[0])
    assert "left" not in out
