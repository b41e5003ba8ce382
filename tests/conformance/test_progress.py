import itertools
import math
import re

import pytest

from faulty_backends import Faulty, registered
from texelflow._cli.main import main
from texelflow.extend import KERNELS, HostKernel
from texelflow_conformance import Result, _command
from texelflow_conformance._costs import cost_of
from texelflow_conformance._entry import family_of
from texelflow_conformance._progress import Pace
from texelflow_conformance._selection import Selection
from texelflow_conformance._source import Source


def lines_of(names, seconds_for):
    """The time and text of each line, and the time that was really left."""
    pace, total = Pace(Source(Selection())), sum(map(seconds_for, names))
    starts = itertools.accumulate(map(seconds_for, names), initial=0)
    for name, now in zip(names, starts, strict=False):
        if pace.add(Result("id", name, "cpu", "passed"), now):
            yield now, str(pace), total - now


def assert_within_estimates(lines):
    for _, text, truth in lines:
        ends = [int(n) * (1, 60)[u == "min"] for n, u in re.findall(r"(\d+) (s|min)\b", text)]
        assert ends[0] <= math.ceil(truth) <= ends[-1]


def test_the_estimate_comes_early_and_follows_the_pace():
    for scale in (0.1, 2):
        lines = list(lines_of(Selection().kernel_names(), lambda k, s=scale: s * cost_of([k])))
        longest_kernel = scale * cost_of(["Conv2D"])
        assert 2 <= lines[0][0] <= 2 + longest_kernel
        assert 3 <= len(lines) <= 16
        assert all(b[0] - a[0] <= 30 + longest_kernel for a, b in itertools.pairwise(lines))
        assert_within_estimates(lines)


@pytest.mark.parametrize("slow_first", [False, True])
def test_the_estimate_allows_for_kernels_that_take_longer(slow_first):
    def seconds_for(name):
        slow = family_of(name) in ("conv", "conv_backprop", "matmul", "scan")
        return 3 if slow else 0.1 if issubclass(KERNELS[name], HostKernel) else 0.6

    names = sorted(Selection().kernel_names(), key=seconds_for, reverse=slow_first)
    assert_within_estimates(lines_of(names, seconds_for))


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
