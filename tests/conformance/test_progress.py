import itertools
import re

from faulty_backends import Faulty, registered
from texelflow._cli.main import main
from texelflow_conformance import Result, _command
from texelflow_conformance._progress import Pace
from texelflow_conformance._selection import Selection
from texelflow_conformance._source import Source


def lines_at(seconds_per_kernel):
    """The time and text of each line, in a run at an even pace."""
    pace, names = Pace(Source(Selection())), Selection().kernel_names()
    for i, name in enumerate(names):
        if pace.add(Result("id", name, "cpu", "passed"), now := i * seconds_per_kernel):
            yield now, str(pace), (len(names) - i) * seconds_per_kernel


def test_the_estimate_comes_early_and_follows_the_pace():
    for seconds_per_kernel in (0.1, 2):
        lines = list(lines_at(seconds_per_kernel))
        assert lines[0][0] == 2
        assert 3 <= len(lines) <= 16
        assert all(b[0] - a[0] <= 30 for a, b in itertools.pairwise(lines))
        for _, text, truth in lines:
            ends = [int(n) * (1, 60)[u == "min"] for n, u in re.findall(r"(\d+) (s|min)\b", text)]
            assert ends[0] <= truth <= ends[-1]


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
